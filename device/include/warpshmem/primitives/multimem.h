// Accesses to a multicast address. PTX leaves any other instruction on one undefined.
#pragma once

#include "basics.h"

namespace warpshmem {

/// Stores to every member. Code for a GPU before sm_90, or from CUDA 12.0, does nothing.
WARPSHMEM_INLINE void multicast_store([[maybe_unused]] void* to, [[maybe_unused]] uint64_t bits) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900 && \
    __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1201
  asm volatile("multimem.st.relaxed.sys.global.b64 [%0], %1;" ::"l"(to), "l"(bits) : "memory");
#endif
}

}  // namespace warpshmem
