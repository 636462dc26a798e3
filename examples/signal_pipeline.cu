// Chunks flow from PE 0 to the last PE, and each PE adds one. A chunk travels with a signal, so a
// PE starts on it while later chunks are still on their way.
//   warpshmem-run -n 4 signal_pipeline
#include <nvshmem.h>
#include <nvshmemx.h>

#include <cstdint>
#include <cstdio>
#include <numeric>
#include <vector>

constexpr int kChunks = 64;
constexpr size_t kChunkLength = 4096;

__global__ void stage(int* data, uint64_t* arrived) {
  const int me = nvshmem_my_pe();
  for (int c = 0; c < kChunks; ++c) {
    int* chunk = data + c * kChunkLength;
    // A signal vouches for its own payload only, so each chunk has one.
    if (me > 0 && threadIdx.x == 0) nvshmem_signal_wait_until(arrived + c, NVSHMEM_CMP_EQ, 1);
    __syncthreads();
    for (size_t i = threadIdx.x; i < kChunkLength; i += blockDim.x) ++chunk[i];
    __syncthreads();
    if (me + 1 < nvshmem_n_pes()) {
      nvshmemx_int_put_signal_nbi_block(chunk, chunk, kChunkLength, arrived + c, 1,
                                        NVSHMEM_SIGNAL_SET, me + 1);
    }
  }
}

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::fprintf(stderr, "CUDA: %s\n", cudaGetErrorString(status));
  nvshmem_global_exit(1);
}

int main() {
  nvshmem_init();
  int gpus = 0;
  check(cudaGetDeviceCount(&gpus));
  check(cudaSetDevice(nvshmem_team_my_pe(NVSHMEMX_TEAM_NODE) % gpus));
  const int me = nvshmem_my_pe();

  std::vector<int> values(kChunks * kChunkLength);
  const size_t bytes = values.size() * sizeof(int);
  auto* data = static_cast<int*>(nvshmem_calloc(1, bytes));
  auto* arrived = static_cast<uint64_t*>(nvshmem_calloc(kChunks, sizeof(uint64_t)));
  std::iota(values.begin(), values.end(), 0);
  if (me == 0) check(cudaMemcpy(data, values.data(), bytes, cudaMemcpyHostToDevice));

  stage<<<1, 256>>>(data, arrived);
  check(cudaGetLastError());
  nvshmemx_quiet_on_stream(nullptr);

  std::vector<int> expected(values.size());
  std::iota(expected.begin(), expected.end(), me + 1);
  check(cudaMemcpy(values.data(), data, bytes, cudaMemcpyDeviceToHost));
  const bool right = values == expected;
  std::printf("PE %d worked on %d chunks: %s\n", me, kChunks, right ? "ok" : "WRONG");

  nvshmem_free(arrived);
  nvshmem_free(data);
  nvshmem_finalize();
  return right ? 0 : 1;
}
