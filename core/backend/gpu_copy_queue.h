// A CopyQueue on a stream of its own.
#pragma once

#include "runtime/cuda/context.h"
#include "transports/gpu_access.h"

namespace warpshmem {

/// The queue is used by a thread on which `context` is current. With `writes_words`, stores and
/// marks are stream memory operations, many to a call; without, only copy engines are used.
[[nodiscard]] std::unique_ptr<CopyQueue> make_copy_queue(const Context& context, bool writes_words);

}  // namespace warpshmem
