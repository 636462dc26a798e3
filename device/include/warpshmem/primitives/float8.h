// The two 8-bit floats of the OCP standard as bits. Arithmetic goes through float.
#pragma once

#include "float16.h"

namespace warpshmem {

/// The bits of the nearest number with `Mantissa` bits and an exponent of `Bias`, with no upper
/// limit on the exponent. `magnitude` is a float's bits with no sign.
template <unsigned Mantissa, unsigned Bias>
WARPSHMEM_INLINE uint32_t round_magnitude(uint32_t magnitude) {
  constexpr uint32_t kLeastNormal = 128 - Bias;
  const uint32_t exponent = magnitude >> 23;
  if (exponent >= kLeastNormal) {
    return shift_to_nearest(magnitude - ((kLeastNormal - 1) << 23), 23 - Mantissa);
  }
  return shift_to_nearest((magnitude & 0x7fffffU) | 0x800000U,
                          smaller(23 - Mantissa + kLeastNormal - exponent, 25U));
}

/// It has no infinity, so what is too large becomes the largest number, 448.
struct Float8E4M3 {
  uint8_t bits;

  [[nodiscard]] WARPSHMEM_INLINE float widen() const {
    const uint32_t magnitude = bits & 0x7fU;
    const uint32_t half = magnitude == 0x7f ? 0x7fff : (bits & 0x80U) << 8 | magnitude << 7;
    return Half{static_cast<uint16_t>(half)}.widen() * 256;
  }

  static WARPSHMEM_INLINE Float8E4M3 narrow(float wide) {
    const auto word = reinterpret<uint32_t>(wide);
    if ((word & 0x7fffffffU) > 0x7f800000) return {0x7f};
    return {static_cast<uint8_t>((word >> 24 & 0x80U) |
                                 smaller(round_magnitude<3, 7>(word & 0x7fffffffU), 0x7eU))};
  }
};

/// The upper byte of a half.
struct Float8E5M2 {
  uint8_t bits;

  [[nodiscard]] WARPSHMEM_INLINE float widen() const {
    return Half{static_cast<uint16_t>(bits << 8)}.widen();
  }

  static WARPSHMEM_INLINE Float8E5M2 narrow(float wide) {
    const auto word = reinterpret<uint32_t>(wide);
    if ((word & 0x7fffffffU) > 0x7f800000) return {0x7f};
    return {static_cast<uint8_t>((word >> 24 & 0x80U) |
                                 smaller(round_magnitude<2, 15>(word & 0x7fffffffU), 0x7cU))};
  }
};

}  // namespace warpshmem
