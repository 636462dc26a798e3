// The soak in kernels. The actors run on one stream, and the collectives beside them on another.
#include <cstdio>
#include <cstdlib>

#include "actor.h"
#include "rendezvous.h"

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

__global__ __launch_bounds__(kBlockThreads) void attend(const Job job, const Meeting meeting) {
  if (meeting.scope == Scope::thread) meet<Thread>(job, meeting);
  if (meeting.scope == Scope::warp) meet<Warp>(job, meeting);
  if (meeting.scope == Scope::block) meet<Block>(job, meeting);
}

__global__ void before_stream_call(const Job job, const Meeting meeting) {
  prepare<Block>(job, meeting);
}

__global__ void after_stream_call(const Job job, const Meeting meeting, int code) {
  verify<Block>(job, meeting, code);
}

cudaStream_t actor_stream, meeting_stream;

void require(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::fprintf(stderr, "soak: CUDA: %s\n", cudaGetErrorString(status));
  std::_Exit(1);
}

}  // namespace

bool open_device() {
  if (cudaSetDevice(0) != cudaSuccess) return false;
  require(cudaStreamCreateWithFlags(&actor_stream, cudaStreamNonBlocking));
  require(cudaStreamCreateWithFlags(&meeting_stream, cudaStreamNonBlocking));
  // Loading a kernel at its first launch would wait for the kernels that run.
  cudaFuncAttributes attributes;
  require(cudaFuncGetAttributes(&attributes, play));
  require(cudaFuncGetAttributes(&attributes, attend));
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

void start_meeting(const Job& job, const Meeting& meeting) {
  if (meeting.scope == Scope::stream) {
    before_stream_call<<<1, kBlockThreads, 0, meeting_stream>>>(job, meeting);
    const int code = enqueue(job, meeting, meeting_stream);
    after_stream_call<<<1, kBlockThreads, 0, meeting_stream>>>(job, meeting, code);
  } else {
    const unsigned threads =
        meeting.scope == Scope::thread ? 1 : (meeting.scope == Scope::warp ? 32 : kBlockThreads);
    attend<<<1, threads, 0, meeting_stream>>>(job, meeting);
  }
  require(cudaGetLastError());
}

void finish() {
  require(cudaStreamSynchronize(actor_stream));
  require(cudaStreamSynchronize(meeting_stream));
}

}  // namespace soak
