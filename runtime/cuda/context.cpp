#include "runtime/cuda/context.h"

#include "runtime/base/error.h"

namespace warpshmem {
namespace {

CUcontext required_handle(const Context& context) {
  context.require();
  return context.handle();
}

}  // namespace

Context::Context(CUcontext handle) : handle_(handle) {
  check(driver().cuCtxGetId(handle, &id_), "identifying the CUDA context");
}

// A driver that has shut down refuses every call by itself, which does no harm.
bool Context::is_gone() const {
  unsigned long long now = id_;
  return driver().cuCtxGetId(handle_, &now) == CUDA_ERROR_CONTEXT_IS_DESTROYED || now != id_;
}

void Context::require() const {
  if (!is_gone()) return;
  throw Error(Status::invalid_value,
              "cudaDeviceReset or cuCtxDestroy has destroyed this PE's CUDA context while the job "
              "was still using it; call nvshmem_finalize before that");
}

Undo Context::undo(std::function<void()> release) const {
  return Undo([context = *this, release = std::move(release)] {
    if (context.is_gone()) return;
    const ContextScope scope(context.handle());
    release();
  });
}

CUcontext current_context() {
  CUcontext context = nullptr;
  driver().cuCtxGetCurrent(&context);
  return context;
}

CUgreenCtx_st* green_context_of([[maybe_unused]] CUstream stream) {
  CUgreenCtx_st* green = nullptr;
#if CUDA_VERSION >= 12040
  if (driver().green_context_of != nullptr) driver().green_context_of(stream, &green);
#endif
  return green;
}

ContextScope::ContextScope(CUcontext context)
    : pushed_(current_context() != context && cuda_.cuCtxPushCurrent(context) == CUDA_SUCCESS) {}

ContextScope::ContextScope(const Context& context) : ContextScope(required_handle(context)) {}

ContextScope::~ContextScope() {
  if (pushed_) cuda_.cuCtxPopCurrent(nullptr);
}

Event::Event(const Context& context) {
  const ContextScope scope(context);
  check(driver().cuEventCreate(&event_, CU_EVENT_DISABLE_TIMING), "making an event");
  release_ = context.undo([event = event_] { driver().cuEventDestroy(event); });
}

bool Event::is_done() const {
  const RelaxedCaptureScope relaxed;
  const CUresult state = driver().cuEventQuery(event_);
  if (state == CUDA_ERROR_NOT_READY) return false;
  if (state != CUDA_ERROR_DEINITIALIZED) check(state, "waiting for the GPU");
  return true;
}

}  // namespace warpshmem
