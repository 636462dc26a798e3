#include "warpshmem_device_job.hpp"
// The job's header must come first.
#include <cuda_runtime.h>

#include <optional>

#include "moe/processor.h"
#include "moe/protocol/combine.h"
#include "moe/protocol/control.h"
#include "moe/protocol/pack.h"
#include "moe/protocol/unpack.h"

namespace warpshmem::moe {
namespace {

constexpr int kBlockThreads = 32 * kMostWarps;
constexpr int kControlThreads = 256;

/// Its members are for the host too, only because the protocol's templates are.
struct GpuWorker {
  static constexpr int kLanes = 32;
#ifdef __CUDA_ARCH__
#define WARPSHMEM_ON_GPU(...) return __VA_ARGS__
#else
#define WARPSHMEM_ON_GPU(...) __builtin_trap()
#endif
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"
  static WARPSHMEM_INLINE int block() { WARPSHMEM_ON_GPU(blockIdx.x); }
  static WARPSHMEM_INLINE int blocks() { WARPSHMEM_ON_GPU(gridDim.x); }
  static WARPSHMEM_INLINE int thread() { WARPSHMEM_ON_GPU(threadIdx.x); }
  static WARPSHMEM_INLINE int threads() { WARPSHMEM_ON_GPU(blockDim.x); }
  static WARPSHMEM_INLINE void sync_block() { WARPSHMEM_ON_GPU(__syncthreads()); }
  static WARPSHMEM_INLINE void sync_warp() { WARPSHMEM_ON_GPU(__syncwarp()); }
  static WARPSHMEM_INLINE bool any(bool holds) { WARPSHMEM_ON_GPU(__syncthreads_or(holds) != 0); }
  static WARPSHMEM_INLINE float from_lane(float value, int x) {
    WARPSHMEM_ON_GPU(__shfl_xor_sync(~0U, value, x));
  }
  static WARPSHMEM_INLINE void add(uint32_t& word, uint32_t amount) {
    WARPSHMEM_ON_GPU(static_cast<void>(atomicAdd(&word, amount)));
  }
  static WARPSHMEM_INLINE void set_bits(uint32_t& word, uint32_t bits) {
    WARPSHMEM_ON_GPU(static_cast<void>(atomicOr(&word, bits)));
  }
  static WARPSHMEM_INLINE int count_bits(uint32_t bits) { WARPSHMEM_ON_GPU(__popc(bits)); }
#pragma GCC diagnostic pop
#undef WARPSHMEM_ON_GPU
};

struct Arguments {
  Context context;
  Step step;
};

__global__ void __launch_bounds__(kBlockThreads, 1) moe_pack(const __grid_constant__ Arguments a) {
  __shared__ PackMemory memory;
  Packer<GpuWorker>({}, a.context, a.step, memory).run();
}

__global__ void __launch_bounds__(kBlockThreads, 1)
    moe_unpack(const __grid_constant__ Arguments a) {
  __shared__ UnpackMemory memory;
  Unpacker<GpuWorker>({}, a.context, a.step, memory).run();
}

__global__ void __launch_bounds__(kBlockThreads, 1) moe_push(const __grid_constant__ Arguments a) {
  __shared__ PushMemory memory;
  push(GpuWorker{}, a.context, a.step, memory);
}

__global__ void __launch_bounds__(kBlockThreads, 1) moe_sum(const __grid_constant__ Arguments a) {
  __shared__ SumMemory memory;
  Summer<GpuWorker>({}, a.context, a.step, memory).run();
}

__global__ void __launch_bounds__(kControlThreads, 1)
    moe_control(const __grid_constant__ Arguments a, const __grid_constant__ DeviceJob job) {
  __shared__ ControlMemory memory;
  Controller<GpuWorker, DeviceJob>({}, job, a.context, a.step, memory).run();
}

const void* code_of(Kernel kernel) {
  switch (kernel) {
    case Kernel::pack:
      return reinterpret_cast<const void*>(moe_pack);
    case Kernel::unpack:
      return reinterpret_cast<const void*>(moe_unpack);
    case Kernel::push:
      return reinterpret_cast<const void*>(moe_push);
    case Kernel::sum:
      return reinterpret_cast<const void*>(moe_sum);
    default:
      return reinterpret_cast<const void*>(moe_control);
  }
}

void require_success(cudaError_t error, const char* action) {
  if (error == cudaSuccess) return;
  static_cast<void>(cudaGetLastError());
  throw Error(NVSHMEMX_ERROR_INTERNAL,
              std::string(action) + " failed: " + cudaGetErrorString(error));
}

class GpuProcessor final : public Processor {
 public:
  GpuProcessor(warpshmem_job_t job, int device, int sms) : device_(device) {
    if (const int code = job_.open(job); code != 0) throw Error(code, warpshmem_last_error());
    select_device();
    require_success(cudaDeviceGetAttribute(&blocks_, cudaDevAttrMultiProcessorCount, device),
                    "counting the SMs");
    if (sms != 0) blocks_ = smaller(blocks_, sms);
    // A kernel that is loaded at its first launch would wait for those that are running.
    for (const Kernel kernel :
         {Kernel::pack, Kernel::unpack, Kernel::push, Kernel::sum, Kernel::control}) {
      cudaFuncAttributes attributes;
      require_success(cudaFuncGetAttributes(&attributes, code_of(kernel)), "loading the kernels");
    }
    void* status = nullptr;
    require_success(
        cudaHostAlloc(&status, sizeof(Status), cudaHostAllocPortable | cudaHostAllocMapped),
        "allocating pinned memory");
    status_.reset(new (status) Status{});
    for (Event* const owner : {&last_call_, &last_captured_call_}) {
      cudaEvent_t event = nullptr;
      require_success(cudaEventCreateWithFlags(&event, cudaEventDisableTiming),
                      "creating an event");
      owner->reset(event);
    }
  }

  Status& status() override { return *status_; }
  [[nodiscard]] bool is_host() const override { return false; }

  void copy(void* to, const void* from, std::size_t bytes) override {
    require_success(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, cudaStreamPerThread),
                    "a copy");
    require_success(cudaStreamSynchronize(cudaStreamPerThread), "a copy");
  }

  [[nodiscard]] bool is_captured(cudaStream_t stream) const override {
    cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    require_success(cudaStreamIsCapturing(stream, &capture), "asking about the stream");
    return capture != cudaStreamCaptureStatusNone;
  }

  void begin(cudaStream_t stream) override {
    select_device();
    stream_ = stream;
    is_captured_ = is_captured(stream);
    if (is_captured_ && !changes_branch(stream)) return;
    require_success(cudaStreamWaitEvent(stream, last_event(), 0), "ordering the stream");
  }

  void end() override {
    require_success(cudaEventRecord(last_event(), stream_), "recording an event");
  }

  void run(Kernel kernel, const Context& context, const Step& step) override {
    Arguments arguments = {context, step};
    void* pointers[] = {&arguments, &job_};
    const bool is_control = kernel == Kernel::control;
    require_success(
        cudaLaunchKernel(code_of(kernel), is_control ? 1 : blocks_,
                         is_control ? kControlThreads : kBlockThreads, pointers, 0, stream_),
        "launching a kernel");
  }

  void wait() override {
    require_success(cudaEventSynchronize(last_call_.get()), "waiting for the stream");
  }

 private:
  using Event = std::unique_ptr<CUevent_st, cudaError_t (*)(cudaEvent_t)>;

  /// A graph can wait only for an event of its own capture, and nothing else can wait for that.
  [[nodiscard]] cudaEvent_t last_event() const {
    return is_captured_ ? last_captured_call_.get() : last_call_.get();
  }

  /// Notes a captured call, and tells whether the one before is on another stream of its graph.
  bool changes_branch(cudaStream_t stream) {
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    unsigned long long capture = 0;
    require_success(cudaStreamGetCaptureInfo(stream, &status, &capture), "asking about the stream");
    const bool changes = capture == capture_ && stream != captured_stream_;
    capture_ = capture;
    captured_stream_ = stream;
    return changes;
  }

  /// A thread that has made no CUDA call yet has GPU 0.
  void select_device() const {
    int current = 0;
    require_success(cudaGetDevice(&current), "finding the current GPU");
    if (current != device_) require_success(cudaSetDevice(device_), "selecting the job's GPU");
  }

  int device_;
  int blocks_ = 0;
  DeviceJob job_;
  cudaStream_t stream_ = nullptr;
  bool is_captured_ = false;
  std::optional<unsigned long long> capture_;
  cudaStream_t captured_stream_ = nullptr;
  /// Freeing it waits for the kernels that may write to it.
  std::unique_ptr<Status, cudaError_t (*)(void*)> status_ = {nullptr, cudaFreeHost};
  Event last_call_ = {nullptr, cudaEventDestroy};
  Event last_captured_call_ = {nullptr, cudaEventDestroy};
};

}  // namespace
}  // namespace warpshmem::moe

warpshmem::moe::Processor* warpshmem_moe_make_gpu_processor(warpshmem_job_t job, int device,
                                                            int sms) {
  return new warpshmem::moe::GpuProcessor(job, device, sms);
}
