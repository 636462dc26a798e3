// The soak in kernels. The actors run on one stream, and the collectives beside them on another.
#include <cstdio>
#include <cstdlib>

#include "actor.h"
#include "collective_phase.h"

namespace soak {
namespace {

constexpr unsigned kBlockThreads = 256;
constexpr unsigned kWarpsPerBlock = kBlockThreads / 32;
constexpr unsigned kBlocksOfWarps = 2;
constexpr unsigned kBlockActors = 2;

struct Warp {
  static constexpr Scope kScope = Scope::warp;
  static __device__ unsigned rank() { return threadIdx.x % 32; }
  static __device__ unsigned size() { return 32; }
  static __device__ void sync() { __syncwarp(); }
};

struct Block {
  static constexpr Scope kScope = Scope::block;
  static __device__ unsigned rank() { return threadIdx.x; }
  static __device__ unsigned size() { return blockDim.x; }
  static __device__ void sync() { __syncthreads(); }
};

__global__ __launch_bounds__(kBlockThreads) void play(const Job job) {
  const unsigned thread = blockIdx.x * kBlockThreads + threadIdx.x;
  const unsigned first_of_warps = kBlockActors * kBlockThreads;
  const unsigned first_alone = first_of_warps + kBlocksOfWarps * kBlockThreads;
  if (blockIdx.x < kBlockActors) {
    Actor<Block>(job, job.large, blockIdx.x).play_round();
  } else if (blockIdx.x < kBlockActors + kBlocksOfWarps) {
    Actor<Warp>(job, job.medium, (thread - first_of_warps) / 32).play_round();
  } else {
    Actor<Thread>(job, job.small, thread - first_alone).play_round();
  }
}

__global__ __launch_bounds__(kBlockThreads) void phase_kernel(const Job job, const Phase phase) {
  if (phase.scope == Scope::thread) run_phase<Thread>(job, phase);
  if (phase.scope == Scope::warp) run_phase<Warp>(job, phase);
  if (phase.scope == Scope::block) run_phase<Block>(job, phase);
}

__global__ void before_stream_call(const Job job, const Phase phase) { prepare<Block>(job, phase); }

__global__ void after_stream_call(const Job job, const Phase phase, int code) {
  verify<Block>(job, phase, code);
}

cudaStream_t actor_stream, phase_stream;

void require(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::fprintf(stderr, "soak: CUDA: %s\n", cudaGetErrorString(status));
  std::_Exit(1);
}

}  // namespace

bool open_device() {
  if (cudaSetDevice(0) != cudaSuccess) return false;
  require(cudaStreamCreateWithFlags(&actor_stream, cudaStreamNonBlocking));
  require(cudaStreamCreateWithFlags(&phase_stream, cudaStreamNonBlocking));
  // Loading a kernel at its first launch would wait for the kernels that run.
  cudaFuncAttributes attributes;
  require(cudaFuncGetAttributes(&attributes, play));
  require(cudaFuncGetAttributes(&attributes, phase_kernel));
  require(cudaFuncGetAttributes(&attributes, before_stream_call));
  require(cudaFuncGetAttributes(&attributes, after_stream_call));
  // So would making room for a larger stack.
  require(cudaDeviceSetLimit(cudaLimitStackSize, 4096));
  return true;
}

void count_actors(unsigned blocks, Job& job) {
  job.small.actors = blocks * kBlockThreads;
  job.medium.actors = kBlocksOfWarps * kWarpsPerBlock;
  job.large.actors = kBlockActors;
}

void* allocate_zeroed(size_t bytes) {
  void* memory = nullptr;
  require(cudaMalloc(&memory, bytes));
  require(cudaMemset(memory, 0, bytes));
  require(cudaDeviceSynchronize());
  return memory;
}

void release(void* memory) { require(cudaFree(memory)); }

void copy(void* to, const void* from, size_t bytes) {
  require(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, actor_stream));
  require(cudaStreamSynchronize(actor_stream));
}

void start_actors(const Job& job) {
  const unsigned blocks = kBlockActors + kBlocksOfWarps + job.small.actors / kBlockThreads;
  play<<<blocks, kBlockThreads, 0, actor_stream>>>(job);
  require(cudaGetLastError());
}

void start_phase(const Job& job, const Phase& phase) {
  if (phase.scope == Scope::stream) {
    before_stream_call<<<1, kBlockThreads, 0, phase_stream>>>(job, phase);
    const int code = enqueue(job, phase, phase_stream);
    after_stream_call<<<1, kBlockThreads, 0, phase_stream>>>(job, phase, code);
  } else {
    const unsigned threads =
        phase.scope == Scope::thread ? 1 : (phase.scope == Scope::warp ? 32 : kBlockThreads);
    phase_kernel<<<1, threads, 0, phase_stream>>>(job, phase);
  }
  require(cudaGetLastError());
}

void finish() {
  require(cudaStreamSynchronize(actor_stream));
  require(cudaStreamSynchronize(phase_stream));
}

}  // namespace soak
