// Where exceptions stop. A call that returns a code reports and returns it; any other ends the job.
#pragma once

#include <exception>

#include "core/api/embedding.h"
#include "core/api/process.h"

namespace warpshmem {

/// Prints the exception in flight as the failure of `call`, and gives its NVSHMEMX_ERROR_* code.
int report_current_error(const char* call) noexcept;

[[noreturn]] void end_job_with_current_error(const char* call) noexcept;

[[nodiscard]] const char* last_error() noexcept;

template <class Action>
auto or_end_job(const char* call, Action action) noexcept {
  const CallRange range(call);
  try {
    return action();
  } catch (...) {
    if (!returns_errors()) end_job_with_current_error(call);
    report_current_error(call);
    return decltype(action())();
  }
}

template <class Action>
int or_code(const char* call, Action action) noexcept {
  const CallRange range(call);
  try {
    action();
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
