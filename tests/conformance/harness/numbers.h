// The reference's arithmetic, on the bits of any element type, and the suite's random numbers.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "tests/conformance/harness/call.h"

namespace conformance {

using Bytes = std::vector<uint8_t>;

enum class Operator : uint8_t { bit_and, bit_or, bit_xor, min, max, sum, prod };

size_t size_of(Element element);
bool is_real(Element element);

/// The low bits that fit in the element.
uint64_t truncated(Element element, uint64_t bits);

/// Rounds toward zero for the 16-bit types, whose `value` must be zero or normal.
uint64_t from_real(Element element, double value);
double to_real(Element element, uint64_t bits);

/// The small whole number `value` as an element.
uint64_t from_integer(Element element, int value);

bool less(Element element, uint64_t left, uint64_t right);

/// Integers wrap around. Real results must be exact, or the order of operations would matter.
uint64_t combine(Element element, Operator how, uint64_t left, uint64_t right);

/// Any integer, or a real so small and whole that a sum of 64 of them is exact.
uint64_t summand(Element element, uint64_t random_bits);

uint64_t load(const Bytes& image, size_t offset, Element element = Element::uint64_);
void store(Bytes& image, size_t offset, uint64_t bits, Element element = Element::uint64_);
void paste(Bytes& image, size_t offset, std::span<const uint8_t> bytes);

/// Equal sums of hashes stand for equal multisets.
uint64_t hash(uint64_t value);

/// A sequence that restarts with each test. It is the same on every PE, so all draw alike.
void restart_random(uint64_t seed);
uint64_t random_bits();
inline size_t random_below(size_t bound) { return random_bits() % bound; }

/// An endless random string for each PE. Any PE can compute any part of another's.
class Noise {
 public:
  uint64_t word(int pe, size_t index) const;
  Bytes bytes(int pe, size_t offset, size_t count) const;

 private:
  uint64_t seed_ = random_bits();
};

}  // namespace conformance
