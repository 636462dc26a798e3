// A PE whose kernel crowds the queues with thousands of threads, under the NIC model or on a NIC.
//   crowd      every kind of request from each thread, which suits a tiny ring
//   wraps      four times 2^16 stores
//   ping_pong  signals alone, so that no thread looks at a completion
#include <nvshmemx.h>

#include <cstdio>
#include <string>

namespace {

constexpr unsigned kBlocks = 16;
constexpr unsigned kBlockThreads = 256;
constexpr unsigned kThreads = kBlocks * kBlockThreads;
constexpr unsigned kStoresEach = 64;
constexpr unsigned kStackWords = 5;

struct Shared {
  uint64_t stores[kStoresEach][kThreads];
  uint64_t swapped[kThreads];
  uint64_t staged[kThreads][kStackWords];
  unsigned tickets[kThreads];
  unsigned next_ticket;
  uint64_t flag;
};

__device__ unsigned wrong;

__device__ unsigned thread() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ int next() { return (nvshmem_my_pe() + 1) % nvshmem_n_pes(); }
__device__ uint64_t stamp(unsigned part) {
  return (uint64_t{thread()} << 8 | part) * 0x9e3779b97f4a7c15 + 1;
}
__device__ void expect(bool holds) { atomicAdd(&wrong, holds ? 0 : 1); }

__global__ void crowd(Shared* shared) {
  uint64_t words[kStackWords];
  for (unsigned i = 0; i < kStackWords; ++i) words[i] = stamp(i);
  nvshmem_uint64_p(&shared->stores[0][thread()], stamp(0), next());
  nvshmem_uint64_atomic_or(&shared->swapped[thread()], stamp(1), next());
  nvshmem_uint64_put(shared->staged[thread()], words, kStackWords, next());
  const unsigned ticket = nvshmem_uint_atomic_fetch_inc(&shared->next_ticket, next());
  expect(ticket < kThreads);
  nvshmem_uint_p(&shared->tickets[ticket % kThreads], 1, next());
  nvshmem_quiet();
  expect(nvshmem_uint64_g(&shared->swapped[thread()], next()) == stamp(1));
}

__global__ void check_crowd(const Shared* shared) {
  expect(shared->stores[0][thread()] == stamp(0) && shared->tickets[thread()] == 1);
  for (unsigned i = 0; i < kStackWords; ++i) expect(shared->staged[thread()][i] == stamp(i));
}

__global__ void wraps(Shared* shared) {
  for (unsigned i = 0; i < kStoresEach; ++i) {
    nvshmem_uint64_p(&shared->stores[i][thread()], stamp(i), next());
  }
}

__global__ void check_wraps(const Shared* shared) {
  for (unsigned i = 0; i < kStoresEach; ++i) expect(shared->stores[i][thread()] == stamp(i));
}

__global__ void ping_pong(Shared* shared) {
  for (uint64_t round = 1; round <= 500; ++round) {
    nvshmemx_signal_op(&shared->flag, round, NVSHMEM_SIGNAL_SET, next());
    nvshmem_signal_wait_until(&shared->flag, NVSHMEM_CMP_GE, round);
  }
}

}  // namespace

int main(int argc, char** argv) {
  const std::string scenario = argc == 2 ? argv[1] : "";
  if (scenario != "crowd" && scenario != "wraps" && scenario != "ping_pong") return 2;
  if (cudaSetDevice(0) != cudaSuccess) return 77;
  nvshmem_init();
  auto* const shared = static_cast<Shared*>(nvshmem_calloc(1, sizeof(Shared)));
  if (scenario == "ping_pong") {
    ping_pong<<<1, 1>>>(shared);
  } else {
    (scenario == "crowd" ? crowd : wraps)<<<kBlocks, kBlockThreads>>>(shared);
    nvshmemx_barrier_all_on_stream(nullptr);
    (scenario == "crowd" ? check_crowd : check_wraps)<<<kBlocks, kBlockThreads>>>(shared);
  }
  unsigned found = 1;
  const cudaError_t status = cudaMemcpyFromSymbol(&found, wrong, sizeof found);
  std::printf("PE %d: %s: %u wrong, %s\n", nvshmem_my_pe(), scenario.c_str(), found,
              cudaGetErrorString(status));
  nvshmem_finalize();
  return found == 0 ? 0 : 1;
}
