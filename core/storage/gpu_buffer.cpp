#include "core/storage/gpu_buffer.h"

#include <dlfcn.h>

#include <array>
#include <optional>

#include "runtime/base/error.h"

namespace warpshmem::storage {
namespace {

/// Starting it here would cost a program with host memory a second, and the use of fork.
bool has_started_cuda() {
  void* const library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return false;
  const Undo release([library] { dlclose(library); });
  auto* const count_gpus = reinterpret_cast<CUresult (*)(int*)>(dlsym(library, "cuDeviceGetCount"));
  int gpus = 0;
  return count_gpus != nullptr && count_gpus(&gpus) == CUDA_SUCCESS && gpus > 0;
}

/// `otherwise` for memory that CUDA does not know.
template <class Value>
Value attribute_of(const void* address, CUpointer_attribute which, Value otherwise) {
  Value value{};
  const CUresult result = driver().cuPointerGetAttribute(&value, which, to_device(address));
  return result == CUDA_SUCCESS ? value : otherwise;
}

/// The thread's own if it is on the right GPU, since the program's stream belongs to that one.
CUcontext context_for(const void* address, bool on_gpu) {
  const Driver& cuda = driver();
  CUcontext context = current_context();
  CUdevice selected = -1;
  if (context != nullptr) cuda.cuCtxGetDevice(&selected);
  const int owner = attribute_of(address, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, -1);
  if (context != nullptr && (!on_gpu || owner == selected)) return context;
  context = attribute_of<CUcontext>(address, CU_POINTER_ATTRIBUTE_CONTEXT, nullptr);
  // The heap and CUDA's memory pools belong to no context.
  if (context == nullptr && on_gpu) {
    check(cuda.cuDevicePrimaryCtxRetain(&context, owner), "opening the buffer's GPU");
  }
  return context;
}

class Event {
 public:
  Event() { check(driver().cuEventCreate(&event_, CU_EVENT_DISABLE_TIMING), "making an event"); }
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  ~Event() { driver().cuEventDestroy(event_); }

  [[nodiscard]] CUevent handle() const { return event_; }

 private:
  CUevent event_ = nullptr;
};

using CopyStream = std::shared_ptr<CUstream_st>;

CopyStream make_copy_stream() {
  CUstream stream = nullptr;
  // Non-blocking, or the copies would queue behind kernels that came after the call.
  check(driver().cuStreamCreateWithPriority(&stream, CU_STREAM_NON_BLOCKING, 0), "making a stream");
  return {stream, driver().cuStreamDestroy};
}

class GpuCopier final : public Copier {
 public:
  explicit GpuCopier(CopyStream stream) : stream_(std::move(stream)) {}
  ~GpuCopier() override { driver().cuStreamSynchronize(stream_.get()); }

  void begin(int half, void* to, const void* from, std::size_t bytes) override {
    check(driver().cuMemcpyAsync(to_device(to), to_device(from), bytes, stream_.get()), kAction);
    check(driver().cuEventRecord(ends_.at(half).handle(), stream_.get()), kAction);
  }

  void await(int half) override {
    check(driver().cuEventSynchronize(ends_.at(half).handle()), kAction);
  }

 private:
  static constexpr const char* kAction = "copying between the GPU and the host";

  std::array<Event, 2> ends_;
  CopyStream stream_;
};

/// GPU memory, or host memory that a stream may be working on.
class CudaBuffer final : public Buffer {
 public:
  CudaBuffer(void* address, std::size_t bytes, bool on_gpu, CUcontext context, CUstream stream)
      : Buffer(address), on_gpu_(on_gpu), context_(context) {
    const Undo entered = enter();
    CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
    check(driver().cuStreamIsCapturing(stream, &capture), "asking for the stream's state");
    if (capture != CU_STREAM_CAPTURE_STATUS_NONE) {
      throw Error(Status::not_supported, "a file transfer cannot be captured into a CUDA graph");
    }
    check(driver().cuEventRecord(start_.emplace().handle(), stream),
          "marking the stream, which must be one of the buffer's GPU");
    // The driver makes one stream at a time, which does not pay for a thread with a chunk or two.
    // A checkpoint is hundreds of such transfers.
    constexpr std::size_t kMostBytesOnOneStream = std::size_t{64} << 20;
    if (on_gpu && bytes <= kMostBytesOnOneStream) one_stream_ = make_copy_stream();
  }
  ~CudaBuffer() override {
    const Undo entered = enter();
    one_stream_.reset();
    start_.reset();
  }

  [[nodiscard]] bool is_on_gpu() const override { return on_gpu_; }

  [[nodiscard]] std::string cufile_obstacle() const override {
    if (!on_gpu_) return Buffer::cufile_obstacle();
    if (attribute_of(address(), CU_POINTER_ATTRIBUTE_IS_MANAGED, 0U) != 0) {
      return "the memory is managed";
    }
    return cufile_obstacle_of(attribute_of(address(), CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 0));
  }

  [[nodiscard]] Undo enter() const override {
    auto scope = std::make_shared<ContextScope>(context_);
    // In the default mode our waits would break a graph that another thread is capturing.
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    driver().cuThreadExchangeStreamCaptureMode(&mode);
    return Undo([scope, mode]() mutable { driver().cuThreadExchangeStreamCaptureMode(&mode); });
  }

  [[nodiscard]] bool is_ready() const override {
    const CUresult state = driver().cuEventQuery(start_->handle());
    if (state != CUDA_ERROR_NOT_READY) check(state, "waiting for the stream");
    return state == CUDA_SUCCESS;
  }

  [[nodiscard]] std::unique_ptr<Copier> make_copier() const override {
    if (!on_gpu_) return Buffer::make_copier();
    return std::make_unique<GpuCopier>(one_stream_ ? one_stream_ : make_copy_stream());
  }

  /// Where the driver refuses, its copies are slower but still right.
  [[nodiscard]] Undo pin(void* stage, std::size_t bytes) const override {
    if (driver().cuMemHostRegister(stage, bytes, CU_MEMHOSTREGISTER_PORTABLE) != CUDA_SUCCESS) {
      return {};
    }
    return Undo([stage, context = context_] {
      const ContextScope scope(context);
      driver().cuMemHostUnregister(stage);
    });
  }

 private:
  bool on_gpu_;
  CUcontext context_;
  std::optional<Event> start_;
  CopyStream one_stream_;  ///< null if each thread has its own
};

}  // namespace

std::unique_ptr<Buffer> cuda_buffer_at(void* address, std::size_t bytes, CUstream stream) {
  if (!has_started_cuda()) return nullptr;
  const bool on_gpu = !is_host_memory(address);
  if (on_gpu && is_host_memory(static_cast<char*>(address) + bytes - 1)) {
    throw Error(Status::invalid_value, "the ", bytes, " bytes at ", address,
                " run past the end of their GPU memory");
  }
  CUcontext context = context_for(address, on_gpu);
  if (context == nullptr) return nullptr;
  return std::make_unique<CudaBuffer>(address, bytes, on_gpu, context, stream);
}

bool is_pinned(const void* address, std::size_t bytes) {
  const auto is_pinned_byte = [](const void* byte) {
    return is_host_memory(byte) && is_gpu_accessible(byte);
  };
  return bytes != 0 && has_started_cuda() && is_pinned_byte(address) &&
         is_pinned_byte(static_cast<const char*>(address) + bytes - 1);
}

std::string cufile_obstacle_of(CUdevice device) {
  int is_offered = 0;
  driver().cuDeviceGetAttribute(&is_offered, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED, device);
  return is_offered != 0 ? "" : "this GPU offers no GPUDirect";
}

}  // namespace warpshmem::storage
