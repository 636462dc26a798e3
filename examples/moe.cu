// A mixture-of-experts layer with top-8 routing. One CUDA graph holds dispatch, the experts and
// combine, and is replayed on batches that get ever more skewed.
//   warpshmem-run -n 4 moe
#include <cuda_bf16.h>
#include <nvshmem.h>

#include <cstdio>
#include <random>
#include <warpshmem_moe.hpp>

namespace moe = warpshmem::moe;

constexpr int kTokens = 128;
constexpr int kHidden = 7168;
constexpr int kTopK = 8;
constexpr int kLocalExperts = 8;

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

template <class T>
struct Array {
  explicit Array(size_t count) : size(count) { check(cudaMalloc(&data, count * sizeof(T))); }
  Array(const Array&) = delete;
  ~Array() { cudaFree(data); }
  void set(const std::vector<T>& values) {
    check(cudaMemcpy(data, values.data(), size * sizeof(T), cudaMemcpyDefault));
  }
  T* data = nullptr;
  size_t size;
};

/// Stands in for the experts' networks: expert e multiplies by e % 4. Each block is one expert.
__global__ void run_experts(__nv_bfloat16* rows, const int* counts, int height, int first_expert) {
  __nv_bfloat16* const own = rows + size_t{1} * blockIdx.x * height * kHidden;
  const auto gain = static_cast<float>((first_expert + blockIdx.x) % 4);
  for (int i = threadIdx.x; i < counts[blockIdx.x] * kHidden; i += blockDim.x) {
    own[i] = __float2bfloat16(__bfloat162float(own[i]) * gain);
  }
}

bool run_batches(int me, int pes) {
  moe::Exchange exchange({kLocalExperts * pes, kHidden, kTopK, kTokens});
  const size_t capacity = exchange.most_rows(moe::Layout::padded);
  Array<__nv_bfloat16> x(kTokens * kHidden), rows(capacity * kHidden), out(x.size);
  Array<int64_t> topk_idx(kTokens * kTopK);
  Array<float> weights(topk_idx.size);
  Array<int> counts(kLocalExperts);
  const Array<char> handle_memory(exchange.handle_bytes());
  const moe::Handle handle = {handle_memory.data, kTokens};

  cudaStream_t stream = cudaStreamPerThread;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t replay = nullptr;
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
  exchange.dispatch({handle, x.data, topk_idx.data},
                    {rows.data, capacity, nullptr, moe::ScaleLayout::rows, counts.data}, stream);
  run_experts<<<kLocalExperts, 1024, 0, stream>>>(rows.data, counts.data, pes * kTokens,
                                                  me * kLocalExperts);
  exchange.combine({handle, rows.data, true, weights.data, out.data}, stream);
  check(cudaStreamEndCapture(stream, &graph));
  check(cudaGraphInstantiate(&replay, graph));

  // The numbers are small integers, so the sums are exact.
  std::minstd_rand random(me + 1);
  bool right = true;
  for (const int experts_in_use : {kLocalExperts * pes, kLocalExperts, 3}) {
    std::vector<__nv_bfloat16> values(x.size), sums(x.size);
    std::vector<int64_t> experts(topk_idx.size);
    std::vector<float> factors(weights.size), gains(kTokens);
    for (__nv_bfloat16& value : values) value = __float2bfloat16(static_cast<float>(random() % 4));
    for (size_t i = 0; i < experts.size(); ++i) {
      experts[i] = static_cast<int>(random() % (experts_in_use + 1)) - 1;  // -1 is no expert
      factors[i] = static_cast<float>(random() % 4);
      if (experts[i] >= 0) gains[i / kTopK] += factors[i] * static_cast<float>(experts[i] % 4);
    }
    x.set(values);
    topk_idx.set(experts);
    weights.set(factors);
    for (int again = 0; again < 3; ++again) check(cudaGraphLaunch(replay, stream));
    check(cudaMemcpy(sums.data(), out.data, sums.size() * sizeof sums[0], cudaMemcpyDefault));
    for (size_t i = 0; i < sums.size(); ++i) {
      right =
          right && __bfloat162float(sums[i]) == __bfloat162float(values[i]) * gains[i / kHidden];
    }
  }
  check(cudaGraphExecDestroy(replay));
  check(cudaGraphDestroy(graph));
  exchange.close();
  return right;
}

int main() try {
  nvshmem_init();
  int gpus = 0;
  check(cudaGetDeviceCount(&gpus));
  check(cudaSetDevice(nvshmem_team_my_pe(NVSHMEMX_TEAM_NODE) % gpus));
  const bool right = run_batches(nvshmem_my_pe(), nvshmem_n_pes());
  std::printf("PE %d mixed 3 batches: %s\n", nvshmem_my_pe(), right ? "ok" : "WRONG");
  nvshmem_finalize();
  return right ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "moe: %s\n", error.what());
  return 1;
}
