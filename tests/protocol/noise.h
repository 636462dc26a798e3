// Seeded test data.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <random>
#include <vector>

namespace warpshmem::testing {

using Random = std::mt19937_64;
using Image = std::vector<char>;

inline Image noise(Random& random, std::size_t bytes) {
  Image image(bytes);
  for (std::size_t i = 0; i < bytes; i += sizeof(std::uint64_t)) {
    const std::uint64_t word = random();
    std::memcpy(&image[i], &word, std::min(sizeof word, bytes - i));
  }
  return image;
}

constexpr std::ptrdiff_t kSame = -1;

/// Where `actual` first differs from `expected`, or kSame.
inline std::ptrdiff_t first_difference(const Image& expected, const char* actual) {
  if (expected.empty() || std::memcmp(expected.data(), actual, expected.size()) == 0) return kSame;
  return std::mismatch(expected.begin(), expected.end(), actual).first - expected.begin();
}

}  // namespace warpshmem::testing
