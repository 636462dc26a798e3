#include "core/api/boundary.h"

#include <algorithm>

#include "runtime/base/log.h"
#include "runtime/bootstrap/process_exit.h"
#include "warpshmem.h"
#include "warpshmem/api/embedding.h"

namespace warpshmem {
namespace {

thread_local std::string last_message;
thread_local std::vector<int> last_failed_pes;

/// Has a value while the thread is in errors-return mode.
thread_local std::optional<int> returned_code;

Error failure_of(const ApiCall& call) { return current_error().after(concat(call.name, ": ")); }

int record(int code, const Error& error) {
  last_message = error.what();
  if (returned_code) {
    returned_code = code;
  } else if (code != WARPSHMEM_ERROR_JOB_FAILED) {
    log_error(error);
  }
  return code;
}

}  // namespace

HostRegion& ApiCall::region(Operations& operations) const {
  thread_local HostRegion own;
  return created == nullptr ? operations.region() : own;
}

int report_current_error(const ApiCall& call) noexcept {
  // A program that is given a code goes on, and would cut the report of the first cause short.
  stand_by_if_exiting();
  try {
    if (call.created != nullptr) {
      call.created->require_running();
    } else if (call.job != nullptr) {
      default_job().require_running();
    }
    throw;
  } catch (const PeerFailure& failure) {
    last_failed_pes = failure.pes();
    return record(WARPSHMEM_ERROR_JOB_FAILED, failure_of(call));
  } catch (const std::exception&) {
    const Error error = failure_of(call);
    return record(static_cast<int>(error.status()), error);
  }
}

void abort_with_current_error(const ApiCall& call) noexcept {
  if (!returned_code) abort_job(call.job, failure_of(call));
  report_current_error(call);
}

}  // namespace warpshmem

using namespace warpshmem;  // NOLINT(google-build-using-namespace): C entry points are global

const char* warpshmem_last_error() { return last_message.c_str(); }

int warpshmem_last_failed_pes(int* pes, int capacity) {
  const auto known = static_cast<int>(last_failed_pes.size());
  if (pes != nullptr) std::copy_n(last_failed_pes.begin(), std::clamp(capacity, 0, known), pes);
  return known;
}

void warpshmem_try_begin() { returned_code = NVSHMEMX_SUCCESS; }

int warpshmem_try_end() {
  return std::exchange(returned_code, std::nullopt).value_or(NVSHMEMX_SUCCESS);
}
