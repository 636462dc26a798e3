// Where exceptions stop. A call that can return an error code does; any other aborts its job.
#pragma once

#include <type_traits>

#include "core/api/default_job.h"
#include "core/api/nvtx_range.h"

namespace warpshmem {

/// An entry point, and the job that it acts on.
struct ApiCall {
  const char* name;
  Job* job;  ///< null only if it is the default job, and there is none

  /// Null unless init has finished.
  [[nodiscard]] Resources* resources() const { return job == nullptr ? nullptr : job->resources(); }

  /// Gives `action(*job)`. An action with no parameter needs no job.
  template <class Action>
  auto run(Action& action) const {
    if constexpr (std::is_invocable_v<Action>) {
      return action();
    } else {
      if (job == nullptr) throw default_job().absence();
      return job->unless_aborted([&] { return action(*job); });
    }
  }
};

[[nodiscard]] inline ApiCall on_default_job(const char* name) {
  return {name, default_job().get()};
}

/// Prints the exception in flight as the failure of `call`, and gives its NVSHMEMX_ERROR_* code.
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

/// Gives `*pointer`, unless the program passed null for the argument `name`.
template <class T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) throw Error(Status::invalid_value, "the argument `", name, "` is null");
  return *pointer;
}

}  // namespace warpshmem
