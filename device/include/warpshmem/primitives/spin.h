// The one polling loop of device code, and how a job makes it give up.
//
// A wait that gives up does not return, so nothing acts on data that never came. A GPU thread
// exits, which releases the barriers of its warp and block. A CPU thread throws WaitAborted.
#pragma once

#include "memory.h"
#include "waiting.h"

#ifndef __CUDA_ARCH__
#include <exception>
#endif

namespace warpshmem {

/// A word in host memory that turns nonzero when the job is aborted. It is null in a job whose
/// abort ends the process, and then costs a wait only the test of a constant.
using AbortFlag = const uint32_t*;

#ifndef __CUDA_ARCH__
struct WaitAborted : std::exception {
  [[nodiscard]] const char* what() const noexcept override { return "the job has been aborted"; }
};
#endif

WARPSHMEM_INLINE void give_up_if_aborted(AbortFlag flag) {
  if (flag == nullptr || load_relaxed(flag, 4) == 0) return;
#ifdef __CUDA_ARCH__
  asm volatile("exit;");
#else
  throw WaitAborted();
#endif
}

/// A GPU's reads of host memory hold back all its fences, so only one poll in a thousand looks at
/// the flag. The clock picks those, since a count would take a register in every wait.
WARPSHMEM_INLINE bool is_abort_check_due() {
#ifdef __CUDA_ARCH__
  uint32_t cycles = 0;
  asm volatile("mov.u32 %0, %%clock;" : "=r"(cycles));
  return cycles * 0x9e3779b9 >> 22 == 0;
#else
  return true;
#endif
}

/// Polls `is_done()`, and calls `pause(backoff)` after each poll that fails.
template <class IsDone, class Pause>
WARPSHMEM_INLINE void spin_until(const AbortFlag& flag, IsDone is_done, Pause pause) {
  Backoff backoff;
  WARPSHMEM_NO_UNROLL
  while (!is_done()) {
    if (flag != nullptr && is_abort_check_due()) give_up_if_aborted(flag);
    pause(backoff);
  }
}

template <class IsDone>
WARPSHMEM_INLINE void spin_until(const AbortFlag& flag, IsDone is_done) {
  spin_until(flag, is_done, [](Backoff& backoff) { backoff.pause(); });
}

/// Stops this thread until the job's abort ends it, or the process.
[[noreturn]] WARPSHMEM_INLINE void halt(const AbortFlag& flag) {
  while (true) {
    give_up_if_aborted(flag);
#ifdef __CUDA_ARCH__
    asm volatile("nanosleep.u32 1000000;");
#else
    usleep(1000);
#endif
  }
}

}  // namespace warpshmem
