// Lets a kernel start while the one before it in its stream is still ending, from sm_90 on.
#pragma once

#include "basics.h"

namespace warpshmem {

/// The PTX target from which the functions below do something.
constexpr int kOverlappedLaunchTarget = 90;

/// Returns once the kernel before has ended, with its stores visible.
WARPSHMEM_INLINE void await_kernel_before() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// Once every block has said so or ended, the next kernel may start, as far as its own call of
/// await_kernel_before(). Its blocks then hold SMs, which nothing that we wait for may need.
WARPSHMEM_INLINE void let_next_kernel_start() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

}  // namespace warpshmem
