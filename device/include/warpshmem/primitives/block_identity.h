// Tells a block from the others that run at the same time.
#pragma once

#include "group.h"

namespace warpshmem {

/// In 62 bits, and consecutive within a launch. On a CPU it stands for the thread.
WARPSHMEM_INLINE uint64_t block_identity() {
#ifdef __CUDA_ARCH__
  uint64_t launch = 0;
  asm volatile("mov.u64 %0, %%gridid;" : "=l"(launch));
  return (launch << 36) + blockIdx.x + gridDim.x * (blockIdx.y + uint64_t{gridDim.y} * blockIdx.z);
#else
  return worker_number();
#endif
}

}  // namespace warpshmem
