// The one polling loop of device code, and how a job's abort makes it give up.
//
// A CPU thread gives up by throwing. On a GPU the wait returns, so that every thread still reaches
// the barriers of its kernel, and the kernel ends. From then on the PE's results are undefined, so
// whatever would vouch for them to a peer, or reuse a slot of a queue, asks has_given_up() first.
#pragma once

#include "group.h"
#include "memory.h"
#include "waiting.h"

#ifndef __CUDA_ARCH__
#include <exception>
#endif

namespace warpshmem {

/// In the waiting threads' own memory. A job whose abort ends the process has none.
struct AbortFlag {
  const uint32_t* request;  ///< in host memory, where the host can set it whatever the GPU does
  uint32_t is_seen;
};

#ifndef __CUDA_ARCH__
struct WaitAborted : std::exception {
  [[nodiscard]] const char* what() const noexcept override { return "the job has been aborted"; }
};
#endif

/// A program's kernels act on the default job, which has no flag, so only a file that asks for it
/// pays the registers: up to 8 in a reduction.
WARPSHMEM_INLINE bool can_give_up([[maybe_unused]] const AbortFlag* flag) {
#if defined(__CUDA_ARCH__) && !defined(WARPSHMEM_ABORTABLE_WAITS)
  return false;
#else
  return flag != nullptr;
#endif
}

/// True after any wait that has given up, be it the caller's or one before a barrier of its group.
WARPSHMEM_INLINE bool has_given_up(const AbortFlag* flag) {
  return !kOnHost && can_give_up(flag) && load_relaxed(&flag->is_seen, 4) != 0;
}

/// A GPU's reads of host memory hold back all its fences, so one poll in 1024 makes one, and one in
/// 16 looks at what other threads have seen. The clock picks them, since a count takes a register.
WARPSHMEM_INLINE bool should_give_up(AbortFlag* flag) {
#ifdef __CUDA_ARCH__
  uint32_t dice = 0;
  asm volatile("mov.u32 %0, %%clock;" : "=r"(dice));
  dice *= 0x9e3779b9;
  if (dice >> 28 != 0) return false;
  if (dice >> 22 == 0 && load_relaxed(flag->request, 4) != 0) store_relaxed(&flag->is_seen, 1, 4);
  if (!has_given_up(flag)) return false;
  release_fence();  // whoever sees what this thread does next sees the flag too
  return true;
#else
  if (load_relaxed(flag->request, 4) != 0) throw WaitAborted();
  return false;
#endif
}

/// Polls `is_done()`, and calls `pause(backoff)` after each poll that fails. False if it gives up,
/// which the threads of `group` do together.
template <class IsDone, class Pause, class Group = Thread>
WARPSHMEM_INLINE bool spin_until(AbortFlag* const& flag, IsDone is_done, Pause pause,
                                 const Group& group = {}) {
  Backoff backoff;
  WARPSHMEM_NO_UNROLL
  while (!is_done()) {
    if (can_give_up(flag) && group.any(should_give_up(flag))) return false;
    pause(backoff);
  }
  return true;
}

template <class IsDone>
WARPSHMEM_INLINE bool spin_until(AbortFlag* const& flag, IsDone is_done) {
  return spin_until(flag, is_done, [](Backoff& backoff) { backoff.pause(); });
}

/// Stops a thread that has reported an error, until the job's abort ends it or the process.
[[noreturn]] WARPSHMEM_INLINE void halt(const AbortFlag* flag) {
  while (true) {
#ifdef __CUDA_ARCH__
    if (can_give_up(flag) && load_relaxed(flag->request, 4) != 0) asm volatile("exit;");
    asm volatile("nanosleep.u32 1000000;");
#else
    if (can_give_up(flag) && load_relaxed(flag->request, 4) != 0) throw WaitAborted();
    usleep(1000);
#endif
  }
}

}  // namespace warpshmem
