// What the device headers take from CUDA, for a clang that is given none of the toolkit's files.
// The headers then see what they see under NVRTC, so the state gets the name that the library
// looks for.
#pragma once

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): CUDA's names
#define __CUDACC__
#define __CUDACC_RTC__
#define WARPSHMEM_NO_CUDA_HEADERS

#define __host__ __attribute__((host))
#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __constant__ __attribute__((constant))
#define __shared__ __attribute__((shared))
#define __forceinline__ __inline__ __attribute__((always_inline))

#include <__clang_cuda_builtin_vars.h>

using size_t = __SIZE_TYPE__;
using ptrdiff_t = __PTRDIFF_TYPE__;

struct alignas(16) double2 {
  double x, y;
};

#define WARPSHMEM_BUILTIN static __device__ __forceinline__

WARPSHMEM_BUILTIN void* memcpy(void* to, const void* from, size_t bytes) {
  return __builtin_memcpy(to, from, bytes);
}

WARPSHMEM_BUILTIN size_t __cvta_generic_to_global(const void* address) {
  return (size_t)(const void __attribute__((address_space(1)))*)address;
}
WARPSHMEM_BUILTIN size_t __cvta_generic_to_shared(const void* address) {
  return (size_t)(const void __attribute__((address_space(3)))*)address;
}

WARPSHMEM_BUILTIN int __ffs(int bits) { return __builtin_ffs(bits); }
WARPSHMEM_BUILTIN int __ffsll(long long bits) { return __builtin_ffsll(bits); }
WARPSHMEM_BUILTIN int __popc(unsigned bits) { return __builtin_popcount(bits); }
WARPSHMEM_BUILTIN unsigned __funnelshift_r(unsigned low, unsigned high, unsigned places) {
  asm("shf.r.wrap.b32 %0, %0, %1, %2;" : "+r"(low) : "r"(high), "r"(places));
  return low;
}

WARPSHMEM_BUILTIN unsigned __activemask() {
  unsigned lanes = 0;
  asm volatile("activemask.b32 %0;" : "=r"(lanes));
  return lanes;
}
WARPSHMEM_BUILTIN void __syncwarp(unsigned lanes = ~0U) { __nvvm_bar_warp_sync(lanes); }
WARPSHMEM_BUILTIN int __syncthreads_or(int holds) { return __nvvm_bar0_or(holds); }
WARPSHMEM_BUILTIN int __syncthreads_count(int holds) { return __nvvm_bar0_popc(holds); }
WARPSHMEM_BUILTIN int __any_sync(unsigned lanes, int holds) {
  return __nvvm_vote_any_sync(lanes, holds);
}
WARPSHMEM_BUILTIN unsigned __match_any_sync(unsigned lanes, unsigned long long value) {
  return __nvvm_match_any_sync_i64(lanes, value);
}
WARPSHMEM_BUILTIN unsigned __match_all_sync(unsigned lanes, unsigned long long value, int* holds) {
  return __nvvm_match_all_sync_i64p(lanes, value, holds);
}
WARPSHMEM_BUILTIN int __shfl_sync(unsigned lanes, int value, int lane) {
  return __nvvm_shfl_sync_idx_i32(lanes, value, lane, 31);
}
WARPSHMEM_BUILTIN unsigned __shfl_sync(unsigned lanes, unsigned value, int lane) {
  return __nvvm_shfl_sync_idx_i32(lanes, value, lane, 31);
}
WARPSHMEM_BUILTIN unsigned long long __shfl_sync(unsigned lanes, unsigned long long value,
                                                 int lane) {
  const unsigned long long high = __shfl_sync(lanes, static_cast<unsigned>(value >> 32), lane);
  return high << 32 | __shfl_sync(lanes, static_cast<unsigned>(value), lane);
}

WARPSHMEM_BUILTIN long long clock64() {
  long long ticks = 0;
  asm volatile("mov.u64 %0, %%clock64;" : "=l"(ticks));
  return ticks;
}

// As PTX, so that the scope does not depend on the LLVM that reads the bitcode.
WARPSHMEM_BUILTIN unsigned atomicCAS_system(unsigned* word, unsigned expected, unsigned value) {
  asm volatile("atom.relaxed.sys.cas.b32 %0, [%1], %2, %0;"
               : "+r"(value)
               : "l"(word), "r"(expected)
               : "memory");
  return value;
}
WARPSHMEM_BUILTIN unsigned long long atomicCAS_system(unsigned long long* word,
                                                      unsigned long long expected,
                                                      unsigned long long value) {
  asm volatile("atom.relaxed.sys.cas.b64 %0, [%1], %2, %0;"
               : "+l"(value)
               : "l"(word), "l"(expected)
               : "memory");
  return value;
}

#undef WARPSHMEM_BUILTIN
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
