#include <cuda.h>
#include <cuda_runtime.h>
#include <dlfcn.h>

#include <algorithm>
#include <stdexcept>

#include "perftest/collectives/processor.h"

#define PERF_CUDA(call) check(call, #call)

namespace warpshmem::perf {
namespace {

void check(cudaError_t status, const char* call) {
  if (status == cudaSuccess) return;
  throw std::runtime_error(std::string(call) + ": " + cudaGetErrorString(status));
}

/// CUDA's runtime cannot describe a kernel that a library has launched through the driver.
unsigned most_blocks_in(cudaGraph_t graph) {
  static const auto describe = reinterpret_cast<decltype(&cuGraphKernelNodeGetParams)>(
      dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuGraphKernelNodeGetParams_v2"));
  std::size_t count = 0;
  PERF_CUDA(cudaGraphGetNodes(graph, nullptr, &count));
  std::vector<cudaGraphNode_t> nodes(count);
  PERF_CUDA(cudaGraphGetNodes(graph, nodes.data(), &count));
  unsigned most = 0;
  for (cudaGraphNode_t node : nodes) {
    CUDA_KERNEL_NODE_PARAMS kernel = {};
    if (describe(node, &kernel) == CUDA_SUCCESS) most = std::max(most, kernel.gridDimX);
  }
  return most;
}

class Gpu final : public Processor {
 public:
  explicit Gpu(int rank) {
    int gpus = 0;
    PERF_CUDA(cudaGetDeviceCount(&gpus));
    PERF_CUDA(cudaSetDevice(rank % gpus));
    PERF_CUDA(cudaGetDeviceProperties(&properties_, rank % gpus));
    PERF_CUDA(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking));
  }

  [[nodiscard]] std::string gpu() const override { return properties_.name; }
  [[nodiscard]] CUstream_st* stream() const override { return stream_; }

  char* allocate(std::size_t bytes) override {
    char* memory = nullptr;
    PERF_CUDA(cudaMalloc(&memory, bytes));
    return memory;
  }
  void copy(void* to, const void* from, std::size_t bytes) override {
    PERF_CUDA(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_));
    PERF_CUDA(cudaStreamSynchronize(stream_));
  }
  void clear(void* to, std::size_t bytes) override {
    PERF_CUDA(cudaMemsetAsync(to, 0, bytes, stream_));
    PERF_CUDA(cudaStreamSynchronize(stream_));
  }

  Batches time(const std::function<void()>& batch, int repetitions) override {
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t instance = nullptr;
    PERF_CUDA(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeThreadLocal));
    batch();
    PERF_CUDA(cudaStreamEndCapture(stream_, &graph));
    PERF_CUDA(cudaGraphInstantiate(&instance, graph));
    std::vector<cudaEvent_t> ends(repetitions + 1);
    for (cudaEvent_t& end : ends) PERF_CUDA(cudaEventCreate(&end));
    for (cudaEvent_t end : ends) {
      PERF_CUDA(cudaGraphLaunch(instance, stream_));
      PERF_CUDA(cudaEventRecord(end, stream_));
    }
    PERF_CUDA(cudaStreamSynchronize(stream_));
    Batches batches = {{}, most_blocks_in(graph)};
    for (int i = 0; i < repetitions; ++i) {
      float milliseconds = 0;
      PERF_CUDA(cudaEventElapsedTime(&milliseconds, ends[i], ends[i + 1]));
      batches.seconds.push_back(milliseconds / 1e3);
    }
    for (cudaEvent_t end : ends) PERF_CUDA(cudaEventDestroy(end));
    PERF_CUDA(cudaGraphExecDestroy(instance));
    PERF_CUDA(cudaGraphDestroy(graph));
    return batches;
  }

 private:
  cudaDeviceProp properties_ = {};
  cudaStream_t stream_ = nullptr;
};

}  // namespace

std::unique_ptr<Processor> make_gpu(int rank) { return std::make_unique<Gpu>(rank); }

}  // namespace warpshmem::perf
