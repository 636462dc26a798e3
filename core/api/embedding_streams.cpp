// The entry points of warpshmem/api/embedding.h that order streams and wait for them.
#include <memory>

#include "core/api/boundary.h"
#include "warpshmem/api/embedding.h"

#ifdef WARPSHMEM_WITH_CUDA
#include "core/backend/device_code.h"
#include "core/storage/gpu_buffer.h"
#include "runtime/cuda/gpu.h"

struct warpshmem_stream_mark {
  warpshmem::Event event;
};

namespace warpshmem {
namespace {

/// Null without a job on a GPU. A default stream is that of the thread's context, if it has one.
CUcontext context_of_stream(Resources* resources, CUstream stream) {
  DeviceCode* code = resources == nullptr ? nullptr : resources->device().device_code();
  if (code == nullptr) return nullptr;
  CUcontext context = current_context();
  code->in_context([&] {
    if (!is_default_stream(stream)) {
      check(driver().cuStreamGetCtx(stream, &context), "asking for the stream's context");
    } else if (context == nullptr) {
      context = current_context();
    }
  });
  return context;
}

bool is_stream_captured(Resources* resources, CUstream stream) {
  // The legacy stream never is, and to ask is an error while a blocking stream is.
  if (stream == nullptr || stream == CU_STREAM_LEGACY) return false;
  // Only a default stream depends on the thread's context, so that one serves to ask about any.
  CUcontext context = context_of_stream(resources, nullptr);
  if (context == nullptr) return false;
  const ContextScope scope(context);
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  check(driver().cuStreamIsCapturing(stream, &status), "asking for the stream's state");
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

void wait_for_stream(Resources* resources, CUstream stream) {
  CUcontext context = context_of_stream(resources, nullptr);
  if (context == nullptr) return;
  const ContextScope scope(context);
  const RelaxedCaptureScope relaxed;
  check(driver().cuStreamSynchronize(stream), "waiting for the GPU");
}

std::unique_ptr<warpshmem_stream_mark> mark_stream(Resources* resources, CUstream stream) {
  CUcontext context = context_of_stream(resources, stream);
  if (context == nullptr) return nullptr;
  const ContextScope scope(context);
  auto mark =
      std::make_unique<warpshmem_stream_mark>(warpshmem_stream_mark{Event(Context(context))});
  check(driver().cuEventRecord(mark->event.handle(), stream), "marking the stream");
  return mark;
}

void follow_stream(Resources* resources, CUstream stream, CUstream leader) {
  if (stream == leader ||
      is_stream_captured(resources, stream) != is_stream_captured(resources, leader))
    return;
  const std::unique_ptr<warpshmem_stream_mark> mark = mark_stream(resources, leader);
  if (mark == nullptr) return;
  const ContextScope scope(context_of_stream(resources, stream));
  check(driver().cuStreamWaitEvent(stream, mark->event.handle(), 0), "ordering two streams");
}

bool is_mark_reached(Resources* resources, const warpshmem_stream_mark& mark) {
  const ContextScope scope(context_of_stream(resources, nullptr));
  return mark.event.is_done();
}

using storage::is_pinned;

}  // namespace
}  // namespace warpshmem

#else

struct warpshmem_stream_mark {};

namespace warpshmem {
namespace {

bool is_stream_captured(Resources* /*resources*/, cudaStream_t /*stream*/) { return false; }
void follow_stream(Resources* /*resources*/, cudaStream_t /*stream*/, cudaStream_t /*leader*/) {}
void wait_for_stream(Resources* /*resources*/, cudaStream_t /*stream*/) {}
std::unique_ptr<warpshmem_stream_mark> mark_stream(Resources* /*resources*/,
                                                   cudaStream_t /*stream*/) {
  return nullptr;
}
bool is_mark_reached(Resources* /*resources*/, const warpshmem_stream_mark& /*mark*/) {
  return true;
}
bool is_pinned(const void* /*address*/, std::size_t /*bytes*/) { return false; }

}  // namespace
}  // namespace warpshmem

#endif

using namespace warpshmem;  // NOLINT(google-build-using-namespace): C entry points are global

int warpshmem_wait_for_stream(cudaStream_t stream) {
  const ApiCall call = on_selected_job(__func__);
  return wait_or_code(call, [&] { wait_for_stream(call.resources(), stream); });
}

int warpshmem_stream_follow(cudaStream_t stream, cudaStream_t leader) {
  const ApiCall call = on_selected_job(__func__);
  return or_code(call, [&] { follow_stream(call.resources(), stream, leader); });
}

int warpshmem_stream_is_captured(cudaStream_t stream) {
  const ApiCall call = on_selected_job(__func__);
  return or_abort(call, [&] { return is_stream_captured(call.resources(), stream) ? 1 : 0; });
}

warpshmem_stream_mark* warpshmem_mark_stream(cudaStream_t stream) {
  const ApiCall call = on_selected_job(__func__);
  return or_abort(call, [&] { return mark_stream(call.resources(), stream).release(); });
}

int warpshmem_mark_is_reached(const warpshmem_stream_mark* mark) {
  const ApiCall call = on_selected_job(__func__);
  return or_abort(
      call, [&] { return mark == nullptr || is_mark_reached(call.resources(), *mark) ? 1 : 0; });
}

void warpshmem_release_mark(warpshmem_stream_mark* mark) { delete mark; }

int warpshmem_is_pinned(const void* address, size_t bytes) {
  return or_abort(on_selected_job(__func__), [&] { return is_pinned(address, bytes) ? 1 : 0; });
}
