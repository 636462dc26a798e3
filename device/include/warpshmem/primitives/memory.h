// Loads, stores and fences with their memory order spelled out. Everything shared is at system
// scope, which is what two GPUs, or a GPU and a CPU, need.
//
// A `width` is 1, 2, 4 or 8 bytes and the address is aligned to it. Callers nearly always pass a
// constant, so that inlining leaves one instruction.
#pragma once

#include "basics.h"

namespace warpshmem {

/// The widest access that a GPU thread can make.
struct alignas(16) Vector {
  uint64_t low;
  uint64_t high;
};

#ifdef __CUDA_ARCH__

// PTX lets a narrow load or store name a wider register.
#define WARPSHMEM_PTX_LOAD(order, type, Register, constraint, address) \
  {                                                                    \
    Register value;                                                    \
    asm volatile("ld" order "." type " %0, [%1];"                      \
                 : "=" constraint(value)                               \
                 : "l"(address)                                        \
                 : "memory");                                          \
    return value;                                                      \
  }
#define WARPSHMEM_LOAD(order, cpu_order, address, width)                     \
  if ((width) == 1) WARPSHMEM_PTX_LOAD(order, "u8", uint32_t, "r", address)  \
  if ((width) == 2) WARPSHMEM_PTX_LOAD(order, "u16", uint32_t, "r", address) \
  if ((width) == 4) WARPSHMEM_PTX_LOAD(order, "u32", uint32_t, "r", address) \
  WARPSHMEM_PTX_LOAD(order, "u64", uint64_t, "l", address)

#define WARPSHMEM_PTX_STORE(order, type, address, operand)                             \
  {                                                                                    \
    asm volatile("st" order "." type " [%0], %1;" ::"l"(address), operand : "memory"); \
    return;                                                                            \
  }
#define WARPSHMEM_STORE(order, cpu_order, address, bits, width)                                  \
  if ((width) == 1) WARPSHMEM_PTX_STORE(order, "u8", address, "r"(static_cast<uint32_t>(bits)))  \
  if ((width) == 2) WARPSHMEM_PTX_STORE(order, "u16", address, "r"(static_cast<uint32_t>(bits))) \
  if ((width) == 4) WARPSHMEM_PTX_STORE(order, "u32", address, "r"(static_cast<uint32_t>(bits))) \
  WARPSHMEM_PTX_STORE(order, "u64", address, "l"(bits))

#else

#define WARPSHMEM_CPU_LOAD(T, order, address) \
  return __atomic_load_n(static_cast<const T*>(address), order);
#define WARPSHMEM_LOAD(ptx_order, order, address, width)         \
  if ((width) == 1) WARPSHMEM_CPU_LOAD(uint8_t, order, address)  \
  if ((width) == 2) WARPSHMEM_CPU_LOAD(uint16_t, order, address) \
  if ((width) == 4) WARPSHMEM_CPU_LOAD(uint32_t, order, address) \
  WARPSHMEM_CPU_LOAD(uint64_t, order, address)

#define WARPSHMEM_CPU_STORE(T, order, address, bits) \
  return __atomic_store_n(static_cast<T*>(address), static_cast<T>(bits), order);
#define WARPSHMEM_STORE(ptx_order, order, address, bits, width)         \
  if ((width) == 1) WARPSHMEM_CPU_STORE(uint8_t, order, address, bits)  \
  if ((width) == 2) WARPSHMEM_CPU_STORE(uint16_t, order, address, bits) \
  if ((width) == 4) WARPSHMEM_CPU_STORE(uint32_t, order, address, bits) \
  WARPSHMEM_CPU_STORE(uint64_t, order, address, bits)

#endif

// Words that others read or write at the same time. They lie in global or pinned host memory.

WARPSHMEM_INLINE uint64_t load_relaxed(const void* address, unsigned width) {
  WARPSHMEM_LOAD(".relaxed.sys.global", __ATOMIC_RELAXED, address, width);
}

/// On the GPU this takes any address, since programs also wait on words in shared memory.
WARPSHMEM_INLINE uint64_t load_acquire(const void* address, unsigned width) {
  WARPSHMEM_LOAD(".acquire.sys", __ATOMIC_ACQUIRE, address, width);
}

WARPSHMEM_INLINE void store_relaxed(void* address, uint64_t bits, unsigned width) {
  WARPSHMEM_STORE(".relaxed.sys.global", __ATOMIC_RELAXED, address, bits, width);
}

/// The second half of a release, after release_fence(). A system-scope fence costs a GPU 0.7 us, so
/// one serves several stores. A CPU does the whole release here, in the form that TSan understands.
WARPSHMEM_INLINE void store_after_fence(void* address, uint64_t bits, unsigned width) {
  WARPSHMEM_STORE(".relaxed.sys.global", __ATOMIC_RELEASE, address, bits, width);
}

WARPSHMEM_INLINE void release_fence() {
#ifdef __CUDA_ARCH__
  asm volatile("fence.acq_rel.sys;" ::: "memory");
#endif
}

/// Orders all earlier accesses before all later ones, a store before a load included. It covers
/// those of other threads that have synchronised with the caller.
WARPSHMEM_INLINE void full_fence() {
#ifdef __CUDA_ARCH__
  asm volatile("fence.sc.sys;" ::: "memory");
#elif defined(__SANITIZE_THREAD__)
  // TSan refuses fences. Its users' stores carry the release (see P2p::store).
  static unsigned word;
  __atomic_fetch_add(&word, 0, __ATOMIC_SEQ_CST);
#else
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
#endif
}

/// Each half is a single-copy atomic word; the two halves are not atomic together.
WARPSHMEM_INLINE Vector load_pair_relaxed(const void* address) {
#ifdef __CUDA_ARCH__
  Vector pair;
  asm volatile("ld.relaxed.sys.global.v2.u64 {%0, %1}, [%2];"
               : "=l"(pair.low), "=l"(pair.high)
               : "l"(address)
               : "memory");
  return pair;
#else
  return {load_relaxed(address, 8), load_relaxed(advance(address, 8), 8)};
#endif
}

WARPSHMEM_INLINE Vector load_pair_acquire(const void* address) {
#ifdef __CUDA_ARCH__
  Vector pair;
  asm volatile("ld.acquire.sys.global.v2.u64 {%0, %1}, [%2];"
               : "=l"(pair.low), "=l"(pair.high)
               : "l"(address)
               : "memory");
  return pair;
#else
  return {load_acquire(address, 8), load_acquire(advance(address, 8), 8)};
#endif
}

WARPSHMEM_INLINE void store_pair_relaxed(void* address, Vector pair) {
#ifdef __CUDA_ARCH__
  asm volatile("st.relaxed.sys.global.v2.u64 [%0], {%1, %2};" ::"l"(address), "l"(pair.low),
               "l"(pair.high)
               : "memory");
#else
  store_relaxed(address, pair.low, 8);
  store_relaxed(advance(address, 8), pair.high, 8);
#endif
}

/// Like store_after_fence, for each half.
WARPSHMEM_INLINE void store_pair_after_fence(void* address, Vector pair) {
#ifdef __CUDA_ARCH__
  store_pair_relaxed(address, pair);
#else
  store_after_fence(address, pair.low, 8);
  store_after_fence(advance(address, 8), pair.high, 8);
#endif
}

/// Payload that only the caller touches until a release hands it over. It may lie anywhere, the
/// stack and shared memory included, and hold any type.
struct PlainAccess {
  static WARPSHMEM_INLINE uint64_t load(const void* address, unsigned width) {
#ifdef __CUDA_ARCH__
    WARPSHMEM_LOAD("", , address, width);
#else
    uint64_t bits = 0;
    __builtin_memcpy(&bits, address, width);
    return bits;
#endif
  }

  static WARPSHMEM_INLINE void store(void* address, uint64_t bits, unsigned width) {
#ifdef __CUDA_ARCH__
    WARPSHMEM_STORE("", , address, bits, width);
#else
    __builtin_memcpy(address, &bits, width);
#endif
  }

  static WARPSHMEM_INLINE Vector load(const void* address) {
    Vector vector;
#ifdef __CUDA_ARCH__
    asm volatile("ld.v2.u64 {%0, %1}, [%2];"
                 : "=l"(vector.low), "=l"(vector.high)
                 : "l"(address)
                 : "memory");
#else
    __builtin_memcpy(&vector, address, sizeof vector);
#endif
    return vector;
  }

  static WARPSHMEM_INLINE void store(void* address, Vector vector) {
#ifdef __CUDA_ARCH__
    asm volatile("st.v2.u64 [%0], {%1, %2};" ::"l"(address), "l"(vector.low), "l"(vector.high)
                 : "memory");
#else
    __builtin_memcpy(address, &vector, sizeof vector);
#endif
  }
};

/// Payload in a peer's heap. A GPU's L1 cache is not coherent, so loads go past it: a get that is
/// repeated sees the peer's later writes.
struct PeerAccess : PlainAccess {
#ifdef __CUDA_ARCH__
  static WARPSHMEM_INLINE uint64_t load(const void* address, unsigned width) {
    return load_relaxed(address, width);
  }
  static WARPSHMEM_INLINE Vector load(const void* address) { return load_pair_relaxed(address); }
#endif
};

#undef WARPSHMEM_LOAD
#undef WARPSHMEM_STORE

}  // namespace warpshmem
