// Where exceptions stop. A call that can return an error code does; any other aborts its job.
#pragma once

#include <type_traits>

#include "core/api/default_job.h"
#include "core/api/job_table.h"
#include "core/api/nvtx_range.h"

namespace warpshmem {

/// An entry point, and the job that it acts on.
struct ApiCall {
  const char* name;
  Job* job;                       ///< null only if it is the default job, and there is none
  CreatedJob* created = nullptr;  ///< the owner of `job`, unless that is the default job

  /// Null unless init has finished.
  [[nodiscard]] Resources* resources() const { return job == nullptr ? nullptr : job->resources(); }

  /// The region that the call is in. On a created job each thread has its own, which batches
  /// nothing: another thread's quiet would wait for the requests that it held back.
  [[nodiscard]] HostRegion& region(Operations& operations) const;
  [[nodiscard]] bool is_batching(Operations& operations) const {
    return created == nullptr && operations.region().batches();
  }

  /// Gives `action(*job)`. An action with no parameter needs no job.
  template <class Action>
  auto run(Action& action) const {
    if constexpr (std::is_invocable_v<Action>) {
      return action();
    } else {
      if (job == nullptr) throw default_job().absence();
      const CallTimer::Scope timed(created == nullptr ? nullptr : created->timer(), name);
      return job->unless_aborted([&] { return action(*job); });
    }
  }
};

[[nodiscard]] inline ApiCall on_default_job(const char* name) {
  return {name, default_job().get()};
}

/// On the job that the calling thread has selected.
[[nodiscard]] inline ApiCall on_selected_job(const char* name) {
  CreatedJob* const created = selected_job();
  return created == nullptr ? on_default_job(name) : ApiCall{name, &created->job(), created};
}

/// Gives the code of the exception in flight, and prints it as the failure of `call`. The failure
/// of its job takes its place, and is not printed.
int report_current_error(const ApiCall& call) noexcept;

/// Aborts the call's job with that exception. In errors-return mode it only records it.
void abort_with_current_error(const ApiCall& call) noexcept;

template <class Action>
auto or_abort(const ApiCall& call, Action action) noexcept {
  const NvtxRange range(call.name);
  try {
    return call.run(action);
  } catch (...) {
    abort_with_current_error(call);
    return decltype(call.run(action))();
  }
}

template <class Action>
int or_code(const ApiCall& call, Action action) noexcept {
  const NvtxRange range(call.name);
  try {
    call.run(action);
    return NVSHMEMX_SUCCESS;
  } catch (...) {
    return report_current_error(call);
  }
}

/// For a wait for the GPU, which needs no job. If there is one, the wait counts against its timeout
/// and reports its failure, since the results of the work are then undefined.
template <class Wait>
int wait_or_code(const ApiCall& call, Wait wait) noexcept {
  if (call.job == nullptr) return or_code(call, wait);
  return or_code(call, [&](Job& /*job*/) { wait(); });
}

/// Gives `*pointer`, unless the program passed null for the argument `name`.
template <class T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) throw Error(Status::invalid_value, "the argument `", name, "` is null");
  return *pointer;
}

}  // namespace warpshmem
