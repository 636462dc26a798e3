// The Control of every job: a TreeNode, and the thread that serves it.
#pragma once

#include <memory>

#include "runtime/control/control.h"
#include "runtime/control/tree_node.h"

namespace warpshmem {

/// A job of one PE gets no thread and no descriptor.
[[nodiscard]] std::unique_ptr<Control> make_tree_control(TreeNode node);

}  // namespace warpshmem
