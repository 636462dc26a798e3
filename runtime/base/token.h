// Random secrets, by which a process proves that it belongs to a job.
#pragma once

#include <array>
#include <cstdint>

namespace warpshmem {

/// 64 bits from the kernel's random source.
[[nodiscard]] std::uint64_t random_word();

struct Token {
  std::array<std::uint64_t, 2> words{};

  [[nodiscard]] static Token random() { return {{random_word(), random_word()}}; }

  /// Takes the same time wherever the tokens differ.
  [[nodiscard]] bool matches(const Token& other) const {
    return ((words[0] ^ other.words[0]) | (words[1] ^ other.words[1])) == 0;
  }
};

}  // namespace warpshmem
