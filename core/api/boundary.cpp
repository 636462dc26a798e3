#include "core/api/boundary.h"

#include "runtime/base/log.h"
#include "runtime/bootstrap/process_exit.h"

namespace warpshmem {
namespace {

std::string& last_message() {
  static thread_local std::string message;
  return message;
}

Error failure_of(const char* call) { return current_error().after(concat(call, ": ")); }

}  // namespace

int report_current_error(const char* call) noexcept {
  // A program that is given a code goes on, and would cut the report of the first cause short.
  stand_by_if_exiting();
  const Error error = failure_of(call);
  last_message() = error.what();
  if (!record_returned_error(error.status())) log_error(error);
  return static_cast<int>(error.status());
}

void end_job_with_current_error(const char* call) noexcept {
  Process::instance().fail(failure_of(call));
}

const char* last_error() noexcept { return last_message().c_str(); }

}  // namespace warpshmem
