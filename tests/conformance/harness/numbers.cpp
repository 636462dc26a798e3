#include "tests/conformance/harness/numbers.h"

#include <nvshmem.h>

#include <bit>
#include <cstring>
#include <type_traits>

namespace conformance {
namespace {

static_assert(std::endian::native == std::endian::little, "an element is the low bytes of a word");

struct Traits {
  size_t size;
  bool is_signed = false;
};

#define TRAITS(unused, name, T) {sizeof(T), std::is_signed_v<T>},
constexpr Traits kTraits[] = {TYPES_RMA(TRAITS, ){1}, {2}, {4}, {8}, {16}, {1}, {0}};

// How a half's exponent and fraction sit in a float.
constexpr uint32_t kHalfRebias = (127 - 15) << 10;
constexpr int kHalfShift = 23 - 10;

uint64_t random_state = 0;

// The output function of SplitMix64.
uint64_t mix(uint64_t counter) {
  uint64_t bits = counter * 0x9E3779B97F4A7C15;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

}  // namespace

size_t size_of(Element element) { return kTraits[static_cast<int>(element)].size; }
bool is_real(Element element) { return element <= Element::double_; }

uint64_t truncated(Element element, uint64_t bits) {
  return bits & (~uint64_t{0} >> (64 - 8 * size_of(element)));
}

uint64_t from_real(Element element, double value) {
  if (element == Element::double_) return std::bit_cast<uint64_t>(value);
  const auto bits = std::bit_cast<uint32_t>(static_cast<float>(value));
  if (element == Element::float_) return bits;
  if (element == Element::bfloat16_ || value == 0) return bits >> 16;
  return (bits >> 31 << 15) | (((bits & 0x7FFF'FFFF) >> kHalfShift) - kHalfRebias);
}

double to_real(Element element, uint64_t bits) {
  if (element == Element::double_) return std::bit_cast<double>(bits);
  const auto low = static_cast<uint32_t>(bits);
  if (element == Element::float_) return std::bit_cast<float>(low);
  if (element == Element::bfloat16_ || (low & 0x7FFF) == 0) return std::bit_cast<float>(low << 16);
  return std::bit_cast<float>((low >> 15 << 31) | ((low & 0x7FFF) + kHalfRebias) << kHalfShift);
}

uint64_t from_integer(Element element, int value) {
  return is_real(element) ? from_real(element, value) : truncated(element, value);
}

bool less(Element element, uint64_t left, uint64_t right) {
  if (is_real(element)) return to_real(element, left) < to_real(element, right);
  const Traits& traits = kTraits[static_cast<int>(element)];
  const uint64_t sign = traits.is_signed ? uint64_t{1} << (8 * traits.size - 1) : 0;
  return (left ^ sign) < (right ^ sign);
}

uint64_t combine(Element element, Operator how, uint64_t left, uint64_t right) {
  if (how == Operator::bit_and) return left & right;
  if (how == Operator::bit_or) return left | right;
  if (how == Operator::bit_xor) return left ^ right;
  if (how == Operator::min) return less(element, left, right) ? left : right;
  if (how == Operator::max) return less(element, left, right) ? right : left;
  const bool sum = how == Operator::sum;
  if (!is_real(element)) return truncated(element, sum ? left + right : left * right);
  const double x = to_real(element, left);
  const double y = to_real(element, right);
  return from_real(element, sum ? x + y : x * y);
}

uint64_t summand(Element element, uint64_t random_bits) {
  if (!is_real(element)) return truncated(element, random_bits);
  const int value = size_of(element) == 2 ? static_cast<int>(random_bits % 8) - 4
                                          : static_cast<int>(random_bits % 65536) - 32768;
  return from_real(element, value);
}

uint64_t load(const Bytes& image, size_t offset, Element element) {
  uint64_t bits = 0;
  std::memcpy(&bits, &image.at(offset), size_of(element));
  return bits;
}

void store(Bytes& image, size_t offset, uint64_t bits, Element element) {
  std::memcpy(&image.at(offset), &bits, size_of(element));
}

void paste(Bytes& image, size_t offset, std::span<const uint8_t> bytes) {
  if (!bytes.empty()) std::memcpy(&image.at(offset), bytes.data(), bytes.size());
}

uint64_t hash(uint64_t value) { return mix(value + 1); }

void restart_random(uint64_t seed) { random_state = mix(seed); }
uint64_t random_bits() { return mix(++random_state); }

uint64_t Noise::word(int pe, size_t index) const {
  return mix(seed_ + (static_cast<uint64_t>(pe) << 40) + index);
}

Bytes Noise::bytes(int pe, size_t offset, size_t count) const {
  Bytes string((count / 8 + 2) * 8);
  for (size_t i = 0; i < string.size() / 8; ++i) {
    const uint64_t bits = word(pe, offset / 8 + i);
    std::memcpy(string.data() + 8 * i, &bits, sizeof bits);
  }
  string.erase(string.begin(), string.begin() + offset % 8);
  string.resize(count);
  return string;
}

}  // namespace conformance
