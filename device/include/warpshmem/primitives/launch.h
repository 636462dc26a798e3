// Lets a kernel start while the one before it in its stream is still ending, from sm_90 on.
#pragma once

#include "basics.h"

namespace warpshmem {

/// The PTX target from which the function below does something.
constexpr int kOverlappedLaunchTarget = 90;

/// Returns once the kernel before has ended, with its stores visible.
WARPSHMEM_INLINE void await_kernel_before() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

}  // namespace warpshmem
