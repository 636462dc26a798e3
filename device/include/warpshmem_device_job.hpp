// The handle by which a kernel acts on a job of warpshmem_job_create. docs/jobs.md explains it.
//
// Include this before any other header of the library, so that the file's waits end at an abort.
#pragma once

#ifndef WARPSHMEM_ABORTABLE_WAITS
#ifdef WARPSHMEM_CALLS_ARE_DEFINED
#error "include warpshmem_device_job.hpp before nvshmem.h, or pass -DWARPSHMEM_ABORTABLE_WAITS"
#endif
#define WARPSHMEM_ABORTABLE_WAITS
#endif

#include "warpshmem.h"
#include "warpshmem/api/calls.h"
#include "warpshmem/api/checked_caller.h"
#include "warpshmem/api/version.h"
#include "warpshmem/transport/router.h"

WARPSHMEM_BEGIN_INLINED
namespace warpshmem {

/// It has each device call of NVSHMEM's as a member of the same name. As a template, it costs a
/// file only the calls that it makes.
template <class Routes>
class BasicDeviceJob {
 public:
#ifndef __CUDACC_RTC__
  /// On the host. It gives 0 or an error code, and the handle serves until `job` is closed.
  [[nodiscard]] int open(warpshmem_job_t job) { return warpshmem_job_device_state(job, &state_); }
#endif

  /// A wait that ends because the job has failed returns like any other. Ask this before you pass
  /// on what you have waited for. It reads host memory.
  [[nodiscard]] WARPSHMEM_INLINE bool has_failed() const {
    return state_.abort_flag != nullptr && load_relaxed(state_.abort_flag->request, 4) != 0;
  }

  /// As nvshmem_signal_wait_until, but it gives false once `milliseconds` have passed or the job
  /// has failed. The time is counted in ticks of about a millisecond, and a timeout fails no job.
  [[nodiscard]] WARPSHMEM_INLINE bool signal_wait_until_for(uint64_t* sig_addr, int cmp,
                                                            uint64_t value,
                                                            uint32_t milliseconds) const {
    const uint32_t start = clock_ticks();
    const auto ticks = static_cast<uint32_t>(uint64_t{milliseconds} * 1000000 >> kTickShift) + 1;
    bool holds = false;
    spin_until(state_.abort_flag, [&] {
      const bool is_late = clock_ticks() - start > ticks;
      holds = nvshmem_uint64_test(sig_addr, cmp, value) != 0;
      return holds || is_late;
    });
    return holds;
  }

#define WARPSHMEM_JOB_CALL(Group, R, name, parameters, ...)                       \
  R name parameters const {                                                       \
    [[maybe_unused]] const auto caller = this->template caller_for<Group>(#name); \
    return __VA_ARGS__;                                                           \
  }
#define WARPSHMEM_THREAD_SCOPE(...) WARPSHMEM_INLINE WARPSHMEM_JOB_CALL(Thread, __VA_ARGS__)
#if defined(__CUDA_ARCH__)
#define WARPSHMEM_GROUP_SCOPE(...) __device__ __forceinline__ WARPSHMEM_JOB_CALL(__VA_ARGS__)
#elif defined(__CUDACC__)
#define WARPSHMEM_GROUP_SCOPE(Group, R, name, parameters, ...) __device__ R name parameters const;
#else
#define WARPSHMEM_GROUP_SCOPE(...)
#endif
#define WARPSHMEM_STREAM_SCOPE(...)

  // clang-format off
  WARPSHMEM_ALL_CALLS  // NOLINT(modernize-use-nodiscard): as NVSHMEM declares them

#undef WARPSHMEM_JOB_CALL
#undef WARPSHMEM_THREAD_SCOPE
#undef WARPSHMEM_GROUP_SCOPE
#undef WARPSHMEM_STREAM_SCOPE

 private:
  DeviceState state_;
  // clang-format on

  template <class Group>
  WARPSHMEM_INLINE auto caller_for([[maybe_unused]] const char* name) const {
#ifdef WARPSHMEM_CHECKED
    return CheckedCaller<Group, Routes>({}, Routes(state_), name);
#else
    return Caller<Group, Routes>({}, Routes(state_));
#endif
  }
};

/// A kernel declares the parameter `const __grid_constant__`, or else copies it to its stack.
using DeviceJob = BasicDeviceJob<Router>;

}  // namespace warpshmem
WARPSHMEM_END_INLINED
