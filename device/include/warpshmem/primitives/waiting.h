// What a thread does while it cannot go on.
#pragma once

#include "basics.h"

#ifndef __CUDA_ARCH__
#include <sched.h>
#include <time.h>
#include <unistd.h>
#endif

namespace warpshmem {

/// Paces one polling loop. A GPU thread is paced by its loads. A CPU thread spins briefly, then
/// yields, since PEs may outnumber cores, and sleeps once the wait is plainly a long one.
class Backoff {
 public:
  WARPSHMEM_INLINE void pause() {
#ifndef __CUDA_ARCH__
    constexpr unsigned kSpins = 200;
    constexpr unsigned kYields = 5000;
    constexpr unsigned kSleepMicroseconds = 50;
    if (polls_ == kSpins + kYields) {
      usleep(kSleepMicroseconds);
    } else if (++polls_ > kSpins) {
      sched_yield();
    }
#endif
  }

  /// For a wait on host memory, with `queued` requests in the way. A GPU thread sleeps in
  /// proportion, or thousands of them would crowd those very requests off the PCIe link.
  WARPSHMEM_INLINE void pause_behind([[maybe_unused]] uint64_t queued) {
#ifdef __CUDA_ARCH__
    constexpr uint64_t kMostCounted = 4096;
    constexpr unsigned kNanosecondsEach = 16;
    asm volatile("nanosleep.u32 %0;" ::"r"(static_cast<unsigned>(smaller(queued, kMostCounted)) *
                                           kNanosecondsEach));
#else
    pause();
#endif
  }

 private:
  [[maybe_unused]] unsigned polls_ = 0;
};

/// A number that differs from call to call, so that a search need not always start at one place.
WARPSHMEM_INLINE uint32_t arbitrary_number() {
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
#ifdef __CUDA_ARCH__
  const auto ticks = static_cast<uint64_t>(clock64());
#else
  static thread_local uint64_t calls = 0;
  const uint64_t ticks = ++calls;
#endif
  return static_cast<uint32_t>((ticks * kGoldenRatio) >> 32);
}

/// True in one of 256 polls of a GPU, and one of 64 of a CPU.
/// On a GPU the clock picks them, since a count takes a register.
WARPSHMEM_INLINE bool now_and_then() {
#ifdef __CUDA_ARCH__
  uint32_t dice = 0;
  asm volatile("mov.u32 %0, %%clock;" : "=r"(dice));
  return dice * 0x9e3779b9 >> 24 == 0;
#else
  return arbitrary_number() >> 26 == 0;
#endif
}

WARPSHMEM_INLINE uint64_t clock_nanoseconds() {
  uint64_t nanoseconds = 0;
#ifdef __CUDA_ARCH__
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
#else
  timespec now = {};
  clock_gettime(CLOCK_MONOTONIC, &now);
  nanoseconds = static_cast<uint64_t>(now.tv_sec) * 1000000000 + static_cast<uint64_t>(now.tv_nsec);
#endif
  return nanoseconds;
}

/// A tick is 2 to this power nanoseconds, about a millisecond.
constexpr int kTickShift = 20;

WARPSHMEM_INLINE uint32_t clock_ticks() {
  return static_cast<uint32_t>(clock_nanoseconds() >> kTickShift);
}

WARPSHMEM_INLINE void trap() {
#ifdef __CUDA_ARCH__
  asm volatile("trap;");
#else
  __builtin_trap();
#endif
}

}  // namespace warpshmem
