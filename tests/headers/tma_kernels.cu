// Kernels that call give_smem, for the same inspection as kernels.cu.
#define WARPSHMEM_TMA
#include <nvshmem.h>
#include <nvshmemx.h>

template <class Call>
__device__ __forceinline__ void with_tma(Call call) {
  extern __shared__ char scratch[];
  nvshmemx_give_smem(scratch, nvshmemx_ask_smem(NVSHMEMX_SMEM_RECOMMENDED));
  __syncthreads();
  call();
  __syncthreads();
  nvshmemx_release_smem();
}

extern "C" {

__global__ void thread_put_signal(void* to, const void* from, size_t bytes, uint64_t* flag,
                                  int pe) {
  with_tma([&] { nvshmem_putmem_signal(to, from, bytes, flag, 1, NVSHMEM_SIGNAL_SET, pe); });
}

__global__ void warp_get(void* to, const void* from, size_t bytes, int pe) {
  with_tma([&] { nvshmemx_getmem_warp(to, from, bytes, pe); });
}

__global__ void block_put(void* to, const void* from, size_t bytes, int pe) {
  with_tma([&] { nvshmemx_putmem_nbi_block(to, from, bytes, pe); });
}
}
