#include <cuda.h>
#include <dlfcn.h>
#include <nvshmem.h>

#include <cstdio>
#include <cstdlib>

#include "tests/job/platform.h"

namespace platform {
namespace {

void check(cudaError_t error) {
  if (error == cudaSuccess) return;
  std::printf("CUDA: %s\n", cudaGetErrorString(error));
  std::exit(3);
}

void finish_kernel() {
  check(cudaGetLastError());
  check(cudaDeviceSynchronize());
}

/// The program is not linked to the driver, so that it starts on a machine without one.
template <class Function>
Function* from_driver(const char* name) {
  return reinterpret_cast<Function*>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), name));
}

__global__ void put_kernel(long* destination, long value, int pe) {
  nvshmem_long_p(destination, value, pe);
  nvshmem_quiet();
}

__global__ void wait_kernel(long* word) { nvshmem_long_wait_until(word, NVSHMEM_CMP_NE, 0); }

__global__ void late_barrier_kernel(int team, long long nanoseconds) {
  const auto now = [] {
    long long time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
  };
  for (const long long start = now(); now() - start < nanoseconds;) __nanosleep(100'000);
  nvshmem_barrier(team);
}

__global__ void exit_kernel(int status) { nvshmem_global_exit(status); }

}  // namespace

bool is_usable() {
  int count = 0;
  return cudaGetDeviceCount(&count) == cudaSuccess && count > 0;
}

void select_device() { check(cudaSetDevice(0)); }

void copy(void* to, const void* from, std::size_t bytes) {
  check(cudaMemcpy(to, from, bytes, cudaMemcpyDefault));
  check(cudaDeviceSynchronize());
}

std::size_t memory_in_use() {
  std::size_t free = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&free, &total));
  return total - free;
}

std::size_t memory_size() {
  std::size_t free = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&free, &total));
  return total;
}

std::size_t memory_wobble() { return std::size_t{32} << 20; }

bool supports_rdma() {
  int supports = 0;
  const CUresult result = from_driver<decltype(cuDeviceGetAttribute)>("cuDeviceGetAttribute")(
      &supports, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED, 0);
  return result == CUDA_SUCCESS && supports != 0;
}

bool is_rdma_capable(const void* address) {
  int is_capable = 0;
  const CUresult result = from_driver<decltype(cuPointerGetAttribute)>("cuPointerGetAttribute")(
      &is_capable, CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE,
      reinterpret_cast<CUdeviceptr>(address));
  return result == CUDA_SUCCESS && is_capable != 0;
}

void pose_as_another_layout() {
  select_device();
  const unsigned layout = 999;
  check(cudaMemcpyToSymbol(warpshmem_module_state, &layout, sizeof layout));
  check(cudaDeviceSynchronize());
}

void launch_late_barrier(int team, double seconds) {
  late_barrier_kernel<<<1, 1>>>(team, static_cast<long long>(seconds * 1e9));
  check(cudaGetLastError());
}

void put(long* destination, long value, int pe) {
  put_kernel<<<1, 1>>>(destination, value, pe);
  finish_kernel();
}

void wait_until_set(long* word) {
  wait_kernel<<<1, 1>>>(word);
  finish_kernel();
}

void global_exit(int status) {
  exit_kernel<<<1, 1>>>(status);
  finish_kernel();
}

}  // namespace platform
