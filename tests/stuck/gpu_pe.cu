// A checked build without IBGDA. It runs the late job, makes the mistake with a given number, or
// runs the disagreement that two arguments name.
#define WARPSHMEM_CHECKED
#define WARPSHMEM_NO_IBGDA
#include <cstdlib>
#include <string>

#include "disagreements.h"
#include "late.h"

namespace {

__global__ void wait(long* words, bool any) {
  if (any) {
    nvshmem_long_wait_until_any(words, 4, nullptr, NVSHMEM_CMP_EQ, 7);
  } else {
    nvshmem_long_wait_until(words + 2, NVSHMEM_CMP_LT, -5);
  }
}

/// Every thread makes the call, and in mistake 0 all get it right.
__global__ void err(int mistake, int* heap, int* outside) {
  const bool errs = blockIdx.x == 1 && threadIdx.x == 5;
  const auto choose = [&](int number, auto right, auto wrong) {
    return errs && mistake == number ? static_cast<decltype(right)>(wrong) : right;
  };
  int* const skewed = reinterpret_cast<int*>(reinterpret_cast<char*>(heap) + 2);
  if (mistake == 8) nvshmemx_give_smem(outside, 1024);
  nvshmem_int_p(choose(2, heap, outside), 1, choose(1, 0, 9));
  nvshmem_int_atomic_add(choose(3, heap + 1, skewed), 1, 0);
  nvshmem_putmem(heap + 64, choose(5, outside, nullptr), choose(4, size_t{8}, 1 << 30), 0);
  nvshmem_int_iput(heap + 32, outside, choose(6, ptrdiff_t{-2}, -20), 1, 4, 0);
  if (threadIdx.x == 5 && blockIdx.x == 1) {
    nvshmem_int_broadcast(NVSHMEM_TEAM_WORLD, choose(7, heap + 128, outside), heap, 1, 0);
  }
}

__global__ void broadcast(char* heap, size_t bytes, bool by_block) {
  if (by_block) {
    nvshmemx_broadcastmem_block(NVSHMEM_TEAM_WORLD, heap, heap + bytes, bytes, 0);
  } else if (threadIdx.x == 0) {
    nvshmem_broadcastmem(NVSHMEM_TEAM_WORLD, heap, heap + bytes, bytes, 0);
  }
}

__global__ void meet() { nvshmemx_barrier_block(NVSHMEM_TEAM_WORLD); }

void require(cudaError_t status) {
  if (status != cudaSuccess) std::exit(3);
}

void finish() { require(cudaDeviceSynchronize()); }

/// The program's kernel comes first: loading it would wait for a kernel that runs.
int call_from_two_kernels(char* heap, size_t count) {
  cudaStream_t streams[2];
  for (cudaStream_t& each : streams) {
    require(cudaStreamCreateWithFlags(&each, cudaStreamNonBlocking));
  }
  meet<<<1, 64, 0, streams[0]>>>();
  return warpshmem_allreduce_on_stream(NVSHMEM_TEAM_WORLD, heap, heap, count, WARPSHMEM_INT8,
                                       WARPSHMEM_SUM, streams[1]);
}

/// It returns only if the test has failed. Where PE 1 makes two calls at once, PE 0 stays away, so
/// that whichever comes first is still waiting for it.
int run_disagreement(const std::string& name, size_t count) {
  auto* const zero = static_cast<long*>(nvshmem_calloc(1, sizeof(long)));
  auto* const heap = static_cast<char*>(nvshmem_calloc(2, count));
  const bool is_first = nvshmem_my_pe() == 0;
  const auto write = [](void* to, const void* from, size_t bytes) {
    require(cudaMemcpy(to, from, bytes, cudaMemcpyDefault));
  };
  int code = 0;
  if (name == "scope") {
    broadcast<<<1, 256>>>(heap, count, is_first);
  } else if (name == "two_blocks") {
    if (!is_first) meet<<<2, 64>>>();
  } else if (name == "two_kernels") {
    if (!is_first) code = call_from_two_kernels(heap, count);
  } else {
    code = disagree(name, count, write);
  }
  if (code != 0) return 3;
  require(cudaGetLastError());
  finish();
  await_the_end(zero);
  return 3;
}

}  // namespace

int main(int argc, char** argv) {
  if (cudaSetDevice(0) != cudaSuccess) return 77;
  nvshmem_init();
  if (argc == 3) return run_disagreement(argv[1], std::stoul(argv[2]));
  if (argc == 1) {
    run_with_a_late_pe([](long* words, bool any) {
      wait<<<4, 128>>>(words, any);
      finish();
    });
  } else {
    int* outside = nullptr;
    if (cudaMalloc(&outside, 64) != cudaSuccess) return 3;
    auto* const heap = static_cast<int*>(nvshmem_calloc(1024, sizeof(int)));
    err<<<2, 32>>>(nvshmem_my_pe() == 1 ? std::stoi(argv[1]) : 0, heap, outside);
    finish();
    std::puts("done");
  }
  nvshmem_finalize();
}
