// half and bfloat16 as bits, whose arithmetic goes through float.
#pragma once

#include "basics.h"

namespace warpshmem {

/// `value` shifted right, rounded to nearest with ties to even.
WARPSHMEM_INLINE uint32_t shift_to_nearest(uint32_t value, unsigned places) {
  return (value + (1U << (places - 1)) - 1 + ((value >> places) & 1)) >> places;
}

/// A program's --use_fast_math does not reach these, so its kernels get the bits that ours do.
WARPSHMEM_INLINE float sum_of(float a, float b) {
#ifdef __CUDA_ARCH__
  asm("add.rn.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
#else
  return a + b;
#endif
}
WARPSHMEM_INLINE float product_of(float a, float b) {
#ifdef __CUDA_ARCH__
  asm("mul.rn.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
#else
  return a * b;
#endif
}
WARPSHMEM_INLINE double sum_of(double a, double b) { return a + b; }
WARPSHMEM_INLINE double product_of(double a, double b) { return a * b; }

/// Neighbouring elements, of which `low` has the lower address.
struct FloatPair {
  float low;
  float high;
};

struct Half {
  uint16_t bits;

  [[nodiscard]] WARPSHMEM_INLINE float widen() const {
#ifdef __CUDA_ARCH__
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(bits));
    return wide;
#else
    const uint32_t sign = (bits & 0x8000U) << 16;
    const uint32_t magnitude = bits & 0x7fffU;
    if (magnitude < 0x400) {
      return reinterpret<float>(sign |
                                reinterpret<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F));
    }
    const uint32_t bias = magnitude >= 0x7c00 ? 0x70000000 : 0x38000000;
    return reinterpret<float>(sign | ((magnitude << 13) + bias));
#endif
  }

  static WARPSHMEM_INLINE Half narrow(float wide) {
#ifdef __CUDA_ARCH__
    uint16_t rounded;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(rounded) : "f"(wide));
    return {rounded};
#else
    const uint32_t sign = (reinterpret<uint32_t>(wide) >> 16) & 0x8000U;
    const uint32_t magnitude = reinterpret<uint32_t>(wide) & 0x7fffffffU;
    if (magnitude > 0x7f800000) return {0x7fff};
    uint32_t rounded = 0;
    if (magnitude >= 0x38800000) {
      rounded = smaller(shift_to_nearest(magnitude - 0x38000000, 13), 0x7c00U);
    } else if (magnitude >= 0x33000000) {  // becomes subnormal
      rounded = shift_to_nearest((magnitude & 0x7fffffU) | 0x800000U, 126 - (magnitude >> 23));
    }
    return {static_cast<uint16_t>(sign | rounded)};
#endif
  }

  /// The same for the two elements of a word, in far fewer instructions.
  static WARPSHMEM_INLINE FloatPair widen_pair(uint32_t word) {
#ifdef __CUDA_ARCH__
    FloatPair pair;
    asm("{ .reg .b16 a, b; mov.b32 {a, b}, %2; cvt.f32.f16 %0, a; cvt.f32.f16 %1, b; }"
        : "=f"(pair.low), "=f"(pair.high)
        : "r"(word));
    return pair;
#else
    return {Half{static_cast<uint16_t>(word)}.widen(),
            Half{static_cast<uint16_t>(word >> 16)}.widen()};
#endif
  }

  static WARPSHMEM_INLINE uint32_t narrow_pair(FloatPair pair) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    uint32_t word;
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(pair.low), "f"(pair.high));
    return word;
#else
    return narrow(pair.low).bits | uint32_t{narrow(pair.high).bits} << 16;
#endif
  }
};

struct Bfloat16 {
  uint16_t bits;

  [[nodiscard]] WARPSHMEM_INLINE float widen() const {
    return reinterpret<float>(static_cast<uint32_t>(bits) << 16);
  }

  static WARPSHMEM_INLINE Bfloat16 narrow(float wide) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    uint16_t rounded;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(rounded) : "f"(wide));
    return {rounded};
#else
    const auto word = reinterpret<uint32_t>(wide);
    if ((word & 0x7fffffffU) > 0x7f800000) return {0x7fff};
    return {static_cast<uint16_t>(shift_to_nearest(word, 16))};
#endif
  }

  static WARPSHMEM_INLINE FloatPair widen_pair(uint32_t word) {
    return {reinterpret<float>(word << 16), reinterpret<float>(word & 0xffff0000)};
  }

  static WARPSHMEM_INLINE uint32_t narrow_pair(FloatPair pair) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    uint32_t word;
    asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(pair.low), "f"(pair.high));
    return word;
#else
    return narrow(pair.low).bits | uint32_t{narrow(pair.high).bits} << 16;
#endif
  }
};

}  // namespace warpshmem
