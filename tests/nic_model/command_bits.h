// Firmware commands are big-endian words, whose fields count bits from the most significant.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "rules.h"

namespace warpshmem::nic_model {

struct Field {
  const char* name;
  unsigned offset;
  unsigned width;
};

/// A field that lies beyond `bytes` is left out.
inline void set_field(std::span<std::byte> bytes, Field field, std::uint64_t value) {
  if (field.offset + field.width > bytes.size() * 8) return;
  for (unsigned bit = field.offset + field.width; bit-- > field.offset; value >>= 1) {
    const std::byte mask = std::byte{0x80} >> bit % 8;
    bytes[bit / 8] = (value & 1) != 0 ? bytes[bit / 8] | mask : bytes[bit / 8] & ~mask;
  }
}

/// Takes a command apart. Whatever has not been taken by `finish` must be zero.
class CommandReader {
 public:
  explicit CommandReader(std::span<const std::byte> bytes) : rest_(bytes.begin(), bytes.end()) {}

  void expect(const char* name, std::size_t bytes) {
    name_ = name;
    if (rest_.size() < bytes)
      broken("command", "%s has %zu bytes of %zu", name, rest_.size(), bytes);
  }

  std::uint64_t take(Field field) {
    if (field.offset + field.width > rest_.size() * 8) {
      broken("command", "%s ends before its %s", name_, field.name);
    }
    std::uint64_t value = 0;
    for (unsigned bit = field.offset; bit < field.offset + field.width; ++bit) {
      value = value << 1 | is_set(bit);
    }
    set_field(rest_, field, 0);
    return value;
  }

  std::uint64_t take(Field field, std::uint64_t least, std::uint64_t most) {
    const std::uint64_t value = take(field);
    if (value < least || value > most) {
      broken("command", "%s has %s %#lx, outside %#lx to %#lx", name_, field.name, value, least,
             most);
    }
    return value;
  }

  void finish() const {
    for (unsigned bit = 0; bit < rest_.size() * 8; ++bit) {
      if (is_set(bit) != 0)
        broken("command", "%s sets bit %#x, which it has no use for", name_, bit);
    }
  }

 private:
  [[nodiscard]] unsigned is_set(unsigned bit) const {
    return std::to_integer<unsigned>(rest_[bit / 8]) >> (7 - bit % 8) & 1;
  }

  const char* name_ = "a command";
  std::vector<std::byte> rest_;
};

}  // namespace warpshmem::nic_model
