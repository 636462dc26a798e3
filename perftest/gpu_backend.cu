#include <cuda_runtime.h>

#include <cstdlib>
#include <functional>
#include <stdexcept>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "perftest/backend.h"

#define PERF_CUDA(call) check(call, #call)

namespace warpshmem::perf {
namespace {

constexpr int kCheckBlocks = 512;
constexpr int kCheckThreads = 256;

// A block that repeats its own part of a large transfer finds it in L2, although the whole does not
// fit there. From this size on, each iteration is therefore a launch.
constexpr std::size_t kLaunchEachIterationBytes = std::size_t{32} << 20;

void check(cudaError_t status, const char* call) {
  if (status == cudaSuccess) return;
  throw std::runtime_error(std::string(call) + ": " + cudaGetErrorString(status));
}

__global__ void fill_kernel(char* buffer, std::size_t bytes, Pattern pattern) {
  for (std::size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < bytes;
       i += gridDim.x * blockDim.x) {
    buffer[i] = static_cast<char>(pattern.byte_at(i));
  }
}

__global__ void compare_kernel(const char* buffer, std::size_t bytes, Pattern pattern,
                               unsigned long long* total) {
  unsigned long long wrong = 0;
  for (std::size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < bytes;
       i += gridDim.x * blockDim.x) {
    if (buffer[i] != static_cast<char>(pattern.byte_at(i))) ++wrong;
  }
  if (wrong != 0) atomicAdd(total, wrong);
}

void enqueue(const Case& measured, Work work) {
  if (work.iterations == 0) return;
  if (measured.scope == Scope::stream) {
    issue_from_host(measured, work);
  } else if (measured.scope == Scope::memcpy) {
    for (int i = 0; i < work.iterations; ++i) {
      PERF_CUDA(cudaMemcpyAsync(work.destination, work.source, work.bytes, cudaMemcpyDeviceToDevice,
                                work.stream));
    }
  } else if (measured.groups() > 1 &&
             measured.calls_per_iteration() * measured.bytes >= kLaunchEachIterationBytes) {
    const std::uint64_t end = work.done + work.iterations;
    for (work.iterations = 1; work.done < end; ++work.done) launch_kernel(measured, work);
  } else {
    launch_kernel(measured, work);
  }
}

std::string mps_state([[maybe_unused]] int device) {
#if CUDART_VERSION >= 12030
  int enabled = 0;
  PERF_CUDA(cudaDeviceGetAttribute(&enabled, cudaDevAttrMpsEnabled, device));
  const char* const share = std::getenv("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE");
  if (enabled == 0) return "off";
  return share == nullptr ? "on" : std::string(share) + "%";
#else
  return "unknown";
#endif
}

template <class Handle>
using Owner = std::unique_ptr<std::remove_pointer_t<Handle>, cudaError_t (*)(Handle)>;

Owner<cudaStream_t> make_stream() {
  cudaStream_t stream = nullptr;
  PERF_CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return {stream, cudaStreamDestroy};
}

Owner<cudaEvent_t> make_event() {
  cudaEvent_t event = nullptr;
  PERF_CUDA(cudaEventCreate(&event));
  return {event, cudaEventDestroy};
}

Owner<void*> allocate_on_gpu(std::size_t bytes) {
  void* memory = nullptr;
  PERF_CUDA(cudaMalloc(&memory, bytes));
  return {memory, cudaFree};
}

class GpuBackend final : public Backend {
 public:
  explicit GpuBackend(int device) : device_(device) {}

  [[nodiscard]] Gpu gpu() const override {
    cudaDeviceProp properties = {};
    PERF_CUDA(cudaGetDeviceProperties(&properties, device_));
    const std::string_view uuid(properties.uuid.bytes, sizeof properties.uuid.bytes);
    return {properties.name, properties.multiProcessorCount, mps_state(device_),
            std::hash<std::string_view>{}(uuid) | 1};
  }

  [[nodiscard]] std::size_t gpu_bytes_in_use() const override {
    std::size_t free = 0;
    std::size_t total = 0;
    PERF_CUDA(cudaMemGetInfo(&free, &total));
    return total - free;
  }

  std::shared_ptr<char> allocate(std::size_t bytes) override {
    return {static_cast<char*>(allocate_on_gpu(bytes).release()), cudaFree};
  }

  void copy(void* to, const void* from, std::size_t bytes) override {
    PERF_CUDA(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_.get()));
    finish();
  }

  void fill(char* buffer, std::size_t bytes, const Pattern& pattern) override {
    fill_kernel<<<kCheckBlocks, kCheckThreads, 0, stream_.get()>>>(buffer, bytes, pattern);
    finish();
  }

  std::size_t count_wrong_bytes(const char* buffer, std::size_t bytes,
                                const Pattern& pattern) override {
    unsigned long long wrong = 0;
    auto* const total = static_cast<unsigned long long*>(total_.get());
    copy(total, &wrong, sizeof wrong);
    compare_kernel<<<kCheckBlocks, kCheckThreads, 0, stream_.get()>>>(buffer, bytes, pattern,
                                                                      total);
    copy(&wrong, total, sizeof wrong);
    return wrong;
  }

  double time(const Case& measured, Work work) override {
    if (measured.scope == Scope::host) return time_on_host(measured, work);
    work.stream = stream_.get();
    Work once = work;
    once.iterations = 1;
    enqueue({Operation::barrier, Scope::stream}, once);
    PERF_CUDA(cudaEventRecord(start_.get(), work.stream));
    enqueue(measured, work);
    PERF_CUDA(cudaEventRecord(stop_.get(), work.stream));
    finish();
    float milliseconds = 0;
    PERF_CUDA(cudaEventElapsedTime(&milliseconds, start_.get(), stop_.get()));
    return milliseconds * 1e-3;
  }

 private:
  /// The host cannot store what `g` returns in the heap, so the values go there after the batch.
  double time_on_host(const Case& measured, Work work) {
    if (measured.operation != Operation::g || work.iterations == 0) {
      return time_host_calls(measured, work);
    }
    std::vector<int> values(work.window);
    char* const heap = std::exchange(work.destination, reinterpret_cast<char*>(values.data()));
    const double seconds = time_host_calls(measured, work);
    copy(heap, values.data(), values.size() * sizeof(int));
    return seconds;
  }

  void finish() {
    PERF_CUDA(cudaGetLastError());
    PERF_CUDA(cudaStreamSynchronize(stream_.get()));
  }

  int device_;
  Owner<cudaStream_t> stream_ = make_stream();
  Owner<cudaEvent_t> start_ = make_event();
  Owner<cudaEvent_t> stop_ = make_event();
  Owner<void*> total_ = allocate_on_gpu(sizeof(unsigned long long));
};

}  // namespace

int count_gpus() {
  int count = 0;
  return cudaGetDeviceCount(&count) == cudaSuccess ? count : 0;
}

std::unique_ptr<Backend> make_gpu_backend(int node_rank) {
  int count = 0;
  PERF_CUDA(cudaGetDeviceCount(&count));
  PERF_CUDA(cudaSetDevice(node_rank % count));
  return std::make_unique<GpuBackend>(node_rank % count);
}

}  // namespace warpshmem::perf
