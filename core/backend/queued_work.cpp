#include "core/backend/queued_work.h"

#include <thread>

#include "runtime/base/error.h"

namespace warpshmem {
namespace {

constexpr Seconds kMarkPollPeriod{50e-6};

/// A program's static destructors may free or finalize after the driver has shut down.
bool check_unless_shut_down(CUresult result) {
  if (result == CUDA_ERROR_DEINITIALIZED || result == CUDA_ERROR_CONTEXT_IS_DESTROYED) return false;
  if (result == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED) {
    throw Error(Status::invalid_value,
                "this call follows the work of all streams, which CUDA forbids while a graph is "
                "being captured; make it before or after the capture");
  }
  check(result, "waiting for the program's kernels");
  return true;
}

}  // namespace

void QueuedWork::await_callers_context() const {
  CUcontext current = current_context();
  if (current != nullptr && current != context_.handle() && green_context_of(nullptr) == nullptr) {
    check_unless_shut_down(driver().cuCtxSynchronize());
  }
}

bool QueuedWork::await() const {
  await_callers_context();
  if (context_.is_gone()) return false;
  const ContextScope scope(context_.handle());
  return check_unless_shut_down(driver().cuCtxSynchronize());
}

void QueuedWork::mark() const {
  if (driver().record_context == nullptr || context_.is_gone()) {
    await();
    return;
  }
  await_callers_context();
  const ContextScope scope(context_.handle());
  check_unless_shut_down(driver().record_context(context_.handle(), mark_.handle()));
}

bool QueuedWork::await_mark(Deadline deadline) const {
  while (!context_.is_gone() && !mark_.is_done()) {
    if (deadline.passed()) return false;
    std::this_thread::sleep_for(kMarkPollPeriod);
  }
  return true;
}

}  // namespace warpshmem
