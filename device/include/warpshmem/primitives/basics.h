// What the device headers would take from the standard library, which NVRTC does not have.
#pragma once

#include "../types/types.h"

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 700
#error "warpshmem's device code needs a newer GPU: pass -arch=sm_75 or later"
#endif

// nvcc -G folds no constants, so each inlined call would keep the code of every other case.
#if defined(__CUDACC_DEBUG__)
#define WARPSHMEM_INLINE __host__ __device__ inline
#elif defined(__CUDACC__)
#define WARPSHMEM_INLINE __host__ __device__ __forceinline__
#else
#define WARPSHMEM_INLINE inline
#endif

// Between these two, clang inlines lambdas as nvcc does. A call would put their captures on the
// stack, and take a collective past 64 registers. The warning misses what a lambda changes.
#if defined(__CUDA__) && defined(__CUDA_ARCH__)
#define WARPSHMEM_BEGIN_INLINED                                                        \
  _Pragma("clang attribute push(__attribute__((always_inline)), apply_to = function)") \
      _Pragma("clang diagnostic push") _Pragma("clang diagnostic ignored \"-Wfor-loop-analysis\"")
#define WARPSHMEM_END_INLINED _Pragma("clang diagnostic pop") _Pragma("clang attribute pop")
#else
#define WARPSHMEM_BEGIN_INLINED
#define WARPSHMEM_END_INLINED
#endif

#ifdef __CUDA_ARCH__
#define WARPSHMEM_UNROLL _Pragma("unroll")
#define WARPSHMEM_NO_UNROLL _Pragma("unroll 1")
#else
#define WARPSHMEM_UNROLL
#define WARPSHMEM_NO_UNROLL
#endif

namespace warpshmem {

#ifdef __CUDA_ARCH__
constexpr bool kOnHost = false;
#else
constexpr bool kOnHost = true;
#endif

/// Whether this is device code that clang compiles. nvcc does not define __CUDA__, whatever its
/// host compiler.
#if defined(__CUDA__) && defined(__CUDA_ARCH__)
constexpr bool kByClang = true;
#else
constexpr bool kByClang = false;
#endif

template <class T>
WARPSHMEM_INLINE constexpr T smaller(T a, T b) {
  return b < a ? b : a;
}

template <class T>
WARPSHMEM_INLINE constexpr T larger(T a, T b) {
  return a < b ? b : a;
}

WARPSHMEM_INLINE constexpr size_t divide_up(size_t value, size_t unit) {
  return (value + unit - 1) / unit;
}

WARPSHMEM_INLINE constexpr size_t round_up(size_t value, size_t unit) {
  return divide_up(value, unit) * unit;
}

WARPSHMEM_INLINE size_t address_bits(const void* address) {
  return reinterpret_cast<size_t>(address);
}

/// `address` moved by `bytes`. The result may lie in another mapping, such as a peer's heap.
WARPSHMEM_INLINE char* advance(void* address, ptrdiff_t bytes) {
  return static_cast<char*>(address) + bytes;
}
WARPSHMEM_INLINE const char* advance(const void* address, ptrdiff_t bytes) {
  return static_cast<const char*>(address) + bytes;
}

/// `value`, with its origin hidden from the GPU compiler, which would otherwise work it out anew
/// for each use and spend registers on the pieces.
template <class T>
WARPSHMEM_INLINE T* opaque(T* value) {
#ifdef __CUDA_ARCH__
  asm("" : "+l"(value));
#endif
  return value;
}

/// For a lambda's parameter that is always a `Type` in a program's kernel. NVRTC would take a
/// generic lambda for a host function.
#ifdef __CUDACC_RTC__
#define WARPSHMEM_AUTO_OR(Type) Type
#else
#define WARPSHMEM_AUTO_OR(Type) auto
#endif

/// Whether a kernel must fit in 64 registers with no launch bounds.
#if defined(__CUDA_ARCH__) && !defined(WARPSHMEM_MORE_REGISTERS)
#define WARPSHMEM_SPARES_REGISTERS 1
#else
#define WARPSHMEM_SPARES_REGISTERS 0
#endif

/// Strided gets and collectives keep fewer loads in flight where registers are short. From sm_100
/// on an instruction takes no operand from constant memory, so parameters and our state take some.
/// So do the conventions of -rdc, what later GPUs keep in uniform registers, and clang's code.
#if defined(__CUDA_ARCH__) &&       \
    (__CUDA_ARCH__ >= 1000 ||       \
     (WARPSHMEM_SPARES_REGISTERS && \
      (__CUDA_ARCH__ < 900 || defined(__CUDACC_RDC__) || defined(__CUDA__))))
constexpr unsigned kLoadsGivenUp = 1;
#else
constexpr unsigned kLoadsGivenUp = 0;
#endif

/// `value`, as something new each time. What follows from it is worked out where it is used, and
/// not ahead of a loop or once for two uses, so a rare path keeps no registers while others run.
WARPSHMEM_INLINE uint32_t no_hoist(uint32_t value) {
#ifdef __CUDA_ARCH__
  asm volatile("" : "+r"(value));
#endif
  return value;
}
WARPSHMEM_INLINE uint64_t no_hoist(uint64_t value) {
#ifdef __CUDA_ARCH__
  asm volatile("" : "+l"(value));
#endif
  return value;
}
template <class T>
WARPSHMEM_INLINE T* no_hoist(T* value) {
#ifdef __CUDA_ARCH__
  asm volatile("" : "+l"(value));
#endif
  return value;
}

/// A zero that ptxas cannot know ahead. To ptxas no_hoist() is only a move, so it may still hoist
/// what follows out of a program's loop. What depends on this stays where it is used.
WARPSHMEM_INLINE int zero_here() {
#ifdef __CUDA_ARCH__
  return __activemask() == 0 ? 1 : 0;
#else
  return 0;
#endif
}

/// `value` plus that zero under clang, out of whose code ptxas hoists more than out of nvcc's.
template <class T>
WARPSHMEM_INLINE T here_under_clang(T value) {
  if constexpr (kByClang) value += zero_here();
  return value;
}

/// `condition`, by way of an instruction that ptxas does not repeat. In a loop that is short of
/// registers it would otherwise load the operands and compare them in every turn, which costs the
/// scalar puts of warpshmem-perf an eighth of their rate on an H100.
WARPSHMEM_INLINE bool once(bool condition) {
  uint32_t bit = condition ? 1 : 0;
#ifdef __CUDA_ARCH__
  asm("popc.b32 %0, %0;" : "+r"(bit));
#endif
  return bit != 0;
}

/// Spares a kernel the code for the other case.
WARPSHMEM_INLINE void assume([[maybe_unused]] bool holds) {
#ifdef __CUDA_ARCH__
  __builtin_assume(holds);
#endif
}

/// The low word of (`high`, `low`) shifted right by fewer than 32 bits.
WARPSHMEM_INLINE uint32_t funnel_shift(uint32_t low, uint32_t high, unsigned bits) {
#ifdef __CUDA_ARCH__
  return __funnelshift_r(low, high, bits);
#else
  return static_cast<uint32_t>((uint64_t{high} << 32 | low) >> bits);
#endif
}

/// The place of the lowest bit that is set. There must be one.
WARPSHMEM_INLINE unsigned lowest_bit(uint64_t bits) {
#ifdef __CUDA_ARCH__
  return __ffsll(static_cast<long long>(bits)) - 1;
#else
  return static_cast<unsigned>(__builtin_ctzll(bits));
#endif
}

template <size_t Bytes>
struct UnsignedOfSize;
template <>
struct UnsignedOfSize<1> {
  using type = uint8_t;
};
template <>
struct UnsignedOfSize<2> {
  using type = uint16_t;
};
template <>
struct UnsignedOfSize<4> {
  using type = uint32_t;
};
template <>
struct UnsignedOfSize<8> {
  using type = uint64_t;
};

template <class To, class From>
WARPSHMEM_INLINE To reinterpret(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
#ifdef __CUDACC_RTC__
  memcpy(&to, &from, sizeof(To));
#else
  __builtin_memcpy(static_cast<void*>(&to), &from, sizeof to);
#endif
  return to;
}

/// Scalars cross the typed API's boundary as their bits, in the low end of a 64-bit word.
template <class T>
WARPSHMEM_INLINE uint64_t to_bits(T value) {
  return reinterpret<typename UnsignedOfSize<sizeof(T)>::type>(value);
}

template <class T>
WARPSHMEM_INLINE T from_bits(uint64_t bits) {
  return reinterpret<T>(static_cast<typename UnsignedOfSize<sizeof(T)>::type>(bits));
}

}  // namespace warpshmem
