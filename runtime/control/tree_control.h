// The Control of every job: a Node, and the thread that serves it.
#pragma once

#include <memory>

#include "runtime/control/control.h"
#include "runtime/control/tree_node.h"

namespace warpshmem::bootstrap {

/// A job of one PE gets no thread and no descriptor.
[[nodiscard]] std::unique_ptr<Control> make_tree_control(Node node);

}  // namespace warpshmem::bootstrap
