// The GPU of a PE whose program has named none.
#pragma once

#include "core/job/job.h"

namespace warpshmem {

/// Finishes an init that stopped for want of a GPU. A thread that has selected none gets its rank
/// on the node, modulo the number of GPUs. Collective.
void start_on_any_gpu(Job& job);

/// The ordinal of the PE's GPU; -1 on the CPU backend, and if `resources` is null.
[[nodiscard]] int own_gpu(Resources* resources);

}  // namespace warpshmem
