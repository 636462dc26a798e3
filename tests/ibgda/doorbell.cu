// The doorbell's store by itself, for a look at its PTX. Clang compiles this with none of CUDA's
// headers, as it does for Triton, so the few names that ours use are declared here.
#ifndef __CUDACC__
#define __CUDACC__
#define __host__ __attribute__((host))
#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __forceinline__ inline __attribute__((always_inline))
__device__ unsigned __activemask();
__device__ unsigned __byte_perm(unsigned, unsigned, unsigned);
__device__ int __ffs(int);
__device__ int __ffsll(long long);
__device__ unsigned __funnelshift_r(unsigned, unsigned, unsigned);
__device__ unsigned __match_all_sync(unsigned, unsigned long, int*);
__device__ unsigned __match_any_sync(unsigned, unsigned long);
__device__ int __popc(unsigned);
__device__ unsigned long __shfl_sync(unsigned, unsigned long, int);
__device__ void __syncwarp(unsigned);
#endif

#include "warpshmem/primitives/device_io.h"

extern "C" __global__ void ring(uint64_t* doorbell, uint64_t bits) {
  warpshmem::store_to_register(doorbell, bits);
}
