// What a buffer holds before a case and must hold after it, computed alike on CPU and GPU.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "perftest/case.h"

#ifdef __CUDACC__
#define PERF_HOST_DEVICE __host__ __device__
#else
#define PERF_HOST_DEVICE
#endif

namespace warpshmem::perf {

inline constexpr std::uint64_t kPoison = ~std::uint64_t{0};

/// Word `index` of a PE's source. None of its bytes is zero or poison.
PERF_HOST_DEVICE inline std::uint32_t source_word(int pe, std::size_t index) {
  const std::uint32_t mixed = static_cast<std::uint32_t>(index) * 0x9E3779B1U + pe * 0x85EBCA6BU;
  return (mixed & 0x7F7F7F7FU) | 0x01010101U;
}

/// A permutation of the numbers below `count`, in which successive ones have no regular distance.
PERF_HOST_DEVICE inline std::size_t shuffled(std::size_t index, std::size_t count) {
  unsigned half = 1;
  while ((count - 1) >> 2 * half != 0) ++half;
  const std::uint64_t mask = (std::uint64_t{1} << 2 * half) - 1;
  // Each step permutes the numbers up to `mask`, so repeating them comes back below `count`.
  do {
    for (int round = 0; round < 3; ++round) {
      index = (index * 0x9E3779B97F4A7C15U + 1) & mask;
      index ^= index >> half;
    }
  } while (index >= count);
  return index;
}

struct Pattern {
  enum class Kind {
    repeated,  ///< `word`, again and again
    data,      ///< the source words of `pe`
    strided,   ///< those, with poison in the gaps that iput and iget leave
    sum,       ///< floats: the sum over `pes` PEs from `pe` on, exact in any order
  };

  Kind kind = Kind::repeated;
  int pe = 0;
  std::size_t origin = 0;  ///< the offset in the source that byte 0 came from
  int pes = 1;
  std::uint64_t word = kPoison;

  static Pattern repeated(std::uint64_t word) { return {Kind::repeated, 0, 0, 1, word}; }

  [[nodiscard]] PERF_HOST_DEVICE unsigned char byte_at(std::size_t offset) const {
    const std::size_t at = origin + offset;
    const bool in_gap = kind == Kind::strided && at / 8 % kStride != 0;
    if (kind == Kind::repeated || in_gap) return static_cast<unsigned char>(word >> at % 8 * 8);
    const std::uint32_t bits = kind == Kind::sum ? sum_bits(at / 4) : source_word(pe, at / 4);
    return static_cast<unsigned char>(bits >> at % 4 * 8);
  }

 private:
  [[nodiscard]] PERF_HOST_DEVICE std::uint32_t sum_bits(std::size_t index) const {
    float sum = 0;
    for (int i = 0; i < pes; ++i) sum += static_cast<float>(source_word(pe + i, index) >> 24);
    std::uint32_t bits = 0;
    memcpy(&bits, &sum, sizeof bits);
    return bits;
  }
};

}  // namespace warpshmem::perf
