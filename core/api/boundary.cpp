#include "core/api/boundary.h"

#include "runtime/base/log.h"
#include "runtime/bootstrap/process_exit.h"
#include "warpshmem.h"
#include "warpshmem/api/embedding.h"

namespace warpshmem {
namespace {

thread_local std::string last_message;

/// Has a value while the thread is in errors-return mode.
thread_local std::optional<Status> returned_status;

Error failure_of(const ApiCall& call) { return current_error().after(concat(call.name, ": ")); }

}  // namespace

int report_current_error(const ApiCall& call) noexcept {
  // A program that is given a code goes on, and would cut the report of the first cause short.
  stand_by_if_exiting();
  const Error error = failure_of(call);
  last_message = error.what();
  if (returned_status) {
    returned_status = error.status();
  } else {
    log_error(error);
  }
  return static_cast<int>(error.status());
}

void abort_with_current_error(const ApiCall& call) noexcept {
  if (!returned_status) abort_job(call.job, failure_of(call));
  report_current_error(call);
}

}  // namespace warpshmem

using namespace warpshmem;  // NOLINT(google-build-using-namespace): C entry points are global

const char* warpshmem_last_error() { return last_message.c_str(); }

void warpshmem_try_begin() { returned_status = Status::success; }

int warpshmem_try_end() {
  return static_cast<int>(std::exchange(returned_status, std::nullopt).value_or(Status::success));
}
