// Ordering and stores for memory that a device on the PCI bus shares with us.
#pragma once

#include "memory.h"

namespace warpshmem {

/// Puts earlier stores before later ones as a device sees them, stores to its registers included,
/// and earlier loads of what it wrote before later accesses.
WARPSHMEM_INLINE void device_fence() {
#ifdef __CUDA_ARCH__
  release_fence();
#elif defined(__x86_64__)
  asm volatile("sfence" ::: "memory");  // a register may be mapped write-combining
#elif defined(__aarch64__)
  asm volatile("dsb sy" ::: "memory");
#else
  full_fence();
#endif
}

/// One 8-byte store that is neither split, merged nor cached.
WARPSHMEM_INLINE void store_to_register(uint64_t* address, uint64_t bits) {
#if defined(__CUDA_ARCH__) && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1202
  asm volatile("st.mmio.relaxed.sys.global.u64 [%0], %1;" ::"l"(address), "l"(bits) : "memory");
#else
  store_released(address, bits, 8);
#endif
}

/// To or from big-endian. Every supported processor is little-endian.
WARPSHMEM_INLINE uint32_t big_endian(uint32_t value) {
#ifdef __CUDA_ARCH__
  return __byte_perm(value, 0, 0x0123);
#else
  return __builtin_bswap32(value);
#endif
}

WARPSHMEM_INLINE uint64_t big_endian(uint64_t value) {
  return uint64_t{big_endian(static_cast<uint32_t>(value))} << 32 |
         big_endian(static_cast<uint32_t>(value >> 32));
}

}  // namespace warpshmem
