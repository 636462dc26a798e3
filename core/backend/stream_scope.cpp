#include "core/backend/stream_scope.h"

namespace warpshmem {
namespace {

bool is_current_context_green_part_of(const Gpu& gpu) {
  CUdevice device = -1;
  return gpu.has_primary_context() && green_context_of(nullptr) != nullptr &&
         driver().cuCtxGetDevice(&device) == CUDA_SUCCESS && device == gpu.device();
}

/// Makes the default stream of the context `later` wait for that of `earlier`.
CUresult order_default_streams(CUstream stream, CUcontext earlier, CUcontext later) {
  const Driver& cuda = driver();
  const ContextScope recording(earlier);
  CUevent event = nullptr;
  CUresult result = cuda.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING);
  if (result != CUDA_SUCCESS) return result;
  result = cuda.cuEventRecord(event, stream);
  if (result == CUDA_SUCCESS) {
    const ContextScope waiting(later);
    result = cuda.cuStreamWaitEvent(stream, event, 0);
  }
  cuda.cuEventDestroy(event);
  return result;
}

}  // namespace

StreamScope::StreamScope(const Gpu& gpu, OptionalStream on_stream) {
  gpu.context().require();
  CUcontext own = gpu.context().handle();
  CUcontext current = current_context();
  if (current == own) return;
  if (current != nullptr && on_stream && is_default_stream(*on_stream)) {
    if (is_current_context_green_part_of(gpu)) return;
    check(order_default_streams(*on_stream, current, own),
          "following the default stream of the current CUDA context");
    foreign_ = current;
    stream_ = *on_stream;
  }
  entered_.emplace(own);
}

// This fails only for a broken context, which the program's next call reports.
StreamScope::~StreamScope() {
  if (foreign_ != nullptr) order_default_streams(stream_, current_context(), foreign_);
}

int multiprocessors_of(const Gpu& gpu, [[maybe_unused]] CUstream stream) {
#if CUDA_VERSION >= 12040
  if (CUgreenCtx green = green_context_of(stream)) {
    CUdevResource resource = {};
    check(driver().green_context_resource(green, &resource, CU_DEV_RESOURCE_TYPE_SM),
          "counting the SMs of the stream");
    return static_cast<int>(resource.sm.smCount);
  }
#endif
  return gpu.attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
}

}  // namespace warpshmem
