// Ordering and stores for memory that a device on the PCI bus shares with us.
#pragma once

#include "coalesced_group.h"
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

// PTX has had st.mmio since CUDA 12.2. Clang sets none of nvcc's macros, but includes cuda.h if it
// uses a toolkit's headers at all. Where nothing tells the version, ptxas will refuse if it must.
#if defined(__CUDACC_VER_MAJOR__)
#define WARPSHMEM_LACKS_MMIO (__CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ < 1202)
#elif defined(CUDA_VERSION)
#define WARPSHMEM_LACKS_MMIO (CUDA_VERSION < 12020)
#else
#define WARPSHMEM_LACKS_MMIO 0
#endif

/// One 8-byte store that is neither split, merged nor cached.
WARPSHMEM_INLINE void store_to_register(uint64_t* address, uint64_t bits) {
#if !defined(__CUDA_ARCH__)
  store_after_fence(address, bits, 8);
#elif !WARPSHMEM_LACKS_MMIO
  asm volatile("st.mmio.relaxed.sys.global.u64 [%0], %1;" ::"l"(address), "l"(bits) : "memory");
#else
  // Of a warp's plain stores to one address only one is made, so its threads take turns.
  const CoalescedGroup lanes = CoalescedGroup::alike(address_bits(address));
  WARPSHMEM_NO_UNROLL
  for (unsigned turn = 0; turn < lanes.count(); ++turn) {
    if (turn == lanes.place()) {
      store_relaxed(address, bits, 8);
      if (turn + 1 < lanes.count()) release_fence();
    }
    lanes.sync();
  }
#endif
}

#undef WARPSHMEM_LACKS_MMIO

/// To or from big-endian. Every supported processor is little-endian.
WARPSHMEM_INLINE uint32_t big_endian(uint32_t value) {
#ifdef __CUDA_ARCH__
  // __byte_perm is not folded, and ptxas keeps its result for a constant in a register throughout.
  return value << 24 | (value & 0xff00) << 8 | (value >> 8 & 0xff00) | value >> 24;
#else
  return __builtin_bswap32(value);
#endif
}

WARPSHMEM_INLINE uint64_t big_endian(uint64_t value) {
  return uint64_t{big_endian(static_cast<uint32_t>(value))} << 32 |
         big_endian(static_cast<uint32_t>(value >> 32));
}

}  // namespace warpshmem
