// Atomics on the transports' own counters, at system scope. They are what read_modify_write does,
// without its choice of operator and width, which costs the compiler at every use.
#pragma once

#include "memory.h"

namespace warpshmem {

WARPSHMEM_INLINE uint32_t load_relaxed(const uint32_t& word) {
  return static_cast<uint32_t>(load_relaxed(&word, 4));
}
WARPSHMEM_INLINE uint32_t load_acquire(const uint32_t& word) {
  return static_cast<uint32_t>(load_acquire(&word, 4));
}

// Acquire and release stand in for the fences around a relaxed GPU atomic (see store_after_fence).
#ifdef __CUDA_ARCH__
#define WARPSHMEM_COUNTER_FUNCTIONS(Word, bits, constraint)                                        \
  WARPSHMEM_INLINE Word fetch_add(Word& word, Word amount) {                                       \
    asm volatile("atom.relaxed.sys.global.add.u" bits " %0, [%1], %0;"                             \
                 : "+" constraint(amount)                                                          \
                 : "l"(&word)                                                                      \
                 : "memory");                                                                      \
    return amount;                                                                                 \
  }                                                                                                \
  WARPSHMEM_INLINE Word exchange(Word& word, Word value) {                                         \
    asm volatile("atom.relaxed.sys.global.exch.b" bits " %0, [%1], %0;"                            \
                 : "+" constraint(value)                                                           \
                 : "l"(&word)                                                                      \
                 : "memory");                                                                      \
    return value;                                                                                  \
  }                                                                                                \
  WARPSHMEM_INLINE bool compare_exchange(Word& word, Word expected, Word value) {                  \
    asm volatile("atom.relaxed.sys.global.cas.b" bits " %0, [%1], %2, %0;"                         \
                 : "+" constraint(value)                                                           \
                 : "l"(&word), constraint(expected)                                                \
                 : "memory");                                                                      \
    return value == expected;                                                                      \
  }                                                                                                \
  WARPSHMEM_INLINE void increase(Word& word, Word amount) {                                        \
    asm volatile("red.relaxed.sys.global.add.u" bits " [%0], %1;" ::"l"(&word), constraint(amount) \
                 : "memory");                                                                      \
  }                                                                                                \
  WARPSHMEM_INLINE void set_bits(Word& word, Word mask) {                                          \
    asm volatile("red.relaxed.sys.global.or.b" bits " [%0], %1;" ::"l"(&word), constraint(mask)    \
                 : "memory");                                                                      \
  }
#else
#define WARPSHMEM_COUNTER_FUNCTIONS(Word, bits, constraint)                              \
  WARPSHMEM_INLINE Word fetch_add(Word& word, Word amount) {                             \
    return __atomic_fetch_add(&word, amount, __ATOMIC_ACQ_REL);                          \
  }                                                                                      \
  WARPSHMEM_INLINE Word exchange(Word& word, Word value) {                               \
    return __atomic_exchange_n(&word, value, __ATOMIC_ACQ_REL);                          \
  }                                                                                      \
  WARPSHMEM_INLINE bool compare_exchange(Word& word, Word expected, Word value) {        \
    return __atomic_compare_exchange_n(&word, &expected, value, false, __ATOMIC_ACQ_REL, \
                                       __ATOMIC_ACQUIRE);                                \
  }                                                                                      \
  WARPSHMEM_INLINE void increase(Word& word, Word amount) { fetch_add(word, amount); }   \
  WARPSHMEM_INLINE void set_bits(Word& word, Word mask) {                                \
    __atomic_fetch_or(&word, mask, __ATOMIC_ACQ_REL);                                    \
  }
#endif

WARPSHMEM_COUNTER_FUNCTIONS(uint32_t, "32", "r")
WARPSHMEM_COUNTER_FUNCTIONS(uint64_t, "64", "l")

#undef WARPSHMEM_COUNTER_FUNCTIONS

}  // namespace warpshmem
