#include "tests/conformance/harness/typed_numbers.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <utility>

namespace conformance {
namespace {

// clang-format off
constexpr TypeInfo kTypeInfos[] = {
    {"uint8", 1}, {"int8", 1, 1, true}, {"uint16", 2}, {"int16", 2, 2, true},
    {"uint32", 4}, {"int32", 4, 4, true}, {"uint64", 8}, {"int64", 8, 8, true},
    {"float16", 2, 2, true, 10, 15}, {"bfloat16", 2, 2, true, 7, 127},
    {"float32", 4, 4, true, 23, 127}, {"float64", 8, 8, true, 52, 1023},
    {"float8_e4m3", 1, 1, true, 3, 7}, {"float8_e5m2", 1, 1, true, 2, 15}, {"bool", 1},
    {"complex64", 8, 4, true, 23, 127}, {"complex128", 16, 8, true, 52, 1023}};
// clang-format on

uint64_t sign_bit(const TypeInfo& type) { return uint64_t{1} << (8 * type.scalar_width - 1); }
uint64_t all_bits(const TypeInfo& type) { return 2 * sign_bit(type) - 1; }

int64_t sign_extended(const TypeInfo& type, uint64_t bits) {
  return static_cast<int64_t>(((bits & all_bits(type)) ^ sign_bit(type)) - sign_bit(type));
}

// With many members, random terms would drive `and`, `or` and a real product to one value or out of
// range. So for those only a few members, different for each index, give more than the identity.
uint64_t term_of(const Terms& terms, size_t rank, size_t index) {
  const TypeInfo& type = info_of(terms.type);
  const size_t members = terms.nodes.size();
  const uint64_t bits = hash(terms.seed + (rank << 20) + index);
  const bool speaks = (rank + index) % members < 3;
  const warpshmem_op_t op = terms.op;
  if (terms.type == WARPSHMEM_BOOL) {
    const bool is_and = op == WARPSHMEM_AND || op == WARPSHMEM_PROD || op == WARPSHMEM_MIN;
    return speaks ? bits % 2 : uint64_t{is_and};
  }
  if (!type.is_real()) {
    if (!speaks && op <= WARPSHMEM_AND) return op == WARPSHMEM_AND ? all_bits(type) : 0;
    return (op == WARPSHMEM_PROD ? bits | 1 : bits) & all_bits(type);
  }
  if (terms.values == Values::one_large) return encode(type, rank == 0 ? 256 : 1);
  if (terms.values == Values::with_nans && index % (members + 1) == rank) return encode(type, NAN);
  const uint64_t sign = bits >> 63 != 0 ? sign_bit(type) : 0;
  if (op == WARPSHMEM_PROD && !speaks) return sign | encode(type, 1);
  // From 1/4 up to 4. Terms of several exponents make the order of a sum show.
  const uint64_t least = static_cast<uint64_t>(type.bias - 2) << type.fraction_bits;
  return sign | (least + bits % (uint64_t{4} << type.fraction_bits));
}

uint64_t reduce_integers(const Terms& terms, size_t index) {
  const TypeInfo& type = info_of(terms.type);
  const uint64_t flip = type.is_signed ? sign_bit(type) : 0;
  const bool is_bool = terms.type == WARPSHMEM_BOOL;
  const warpshmem_op_t op = is_bool && terms.op == WARPSHMEM_SUM ? WARPSHMEM_OR : terms.op;
  uint64_t total = term_of(terms, 0, index);
  for (size_t rank = 1; rank < terms.nodes.size(); ++rank) {
    const uint64_t term = term_of(terms, rank, index);
    if (op == WARPSHMEM_OR) total |= term;
    if (op == WARPSHMEM_AND) total &= term;
    if (op == WARPSHMEM_XOR) total ^= term;
    if (op == WARPSHMEM_SUM || op == WARPSHMEM_AVG) total += term;
    if (op == WARPSHMEM_PROD) total *= term;
    if (op == WARPSHMEM_MIN) total = std::min(total ^ flip, term ^ flip) ^ flip;
    if (op == WARPSHMEM_MAX) total = std::max(total ^ flip, term ^ flip) ^ flip;
  }
  if (op != WARPSHMEM_AVG) return total;
  return type.is_signed ? sign_extended(type, total) / std::ssize(terms.nodes)
                        : (total & all_bits(type)) / terms.nodes.size();
}

/// Types narrower than double are combined in float.
double in_accumulator(const TypeInfo& type, double value) {
  return type.scalar_width == 8 ? value : static_cast<float>(value);
}

double combine_reals(const Terms& terms, double x, double y) {
  if (std::isnan(x) || std::isnan(y)) return NAN;
  if (terms.op == WARPSHMEM_MIN) return std::min(x, y);
  if (terms.op == WARPSHMEM_MAX) return std::max(x, y);
  return in_accumulator(info_of(terms.type), terms.op == WARPSHMEM_PROD ? x * y : x + y);
}

/// `groups` has the ranks of each node.
uint64_t reduce_reals(const Terms& terms, const std::vector<std::vector<size_t>>& groups,
                      size_t index) {
  const TypeInfo& type = info_of(terms.type);
  const auto rounded = [&](double value) { return decode(type, encode(type, value)); };
  const auto divisor = static_cast<double>(terms.op == WARPSHMEM_AVG ? terms.nodes.size() : 1);
  std::vector<double> totals;
  for (const std::vector<size_t>& ranks : groups) {
    double total = decode(type, term_of(terms, ranks.front(), index));
    for (const size_t rank : std::span(ranks).subspan(1)) {
      total = combine_reals(terms, total, decode(type, term_of(terms, rank, index)));
    }
    totals.push_back(rounded(in_accumulator(type, total / divisor)));
  }
  while (totals.size() > 1) {
    std::vector<double> above;
    for (size_t first = 0, size = 2 + totals.size() % 2; first < totals.size();
         first += std::exchange(size, 2)) {
      const double total = combine_reals(terms, totals[first], totals[first + 1]);
      above.push_back(rounded(size == 3 ? combine_reals(terms, total, totals[first + 2]) : total));
    }
    totals = std::move(above);
  }
  return encode(type, totals.front());
}

template <class Scalar>
Bytes tabulate(const TypeInfo& type, size_t scalars, Scalar scalar) {
  const size_t count = std::min(scalars, Terms::kPeriod);
  Bytes bytes(count * type.scalar_width);
  for (size_t i = 0; i < count; ++i) store_scalar(type, bytes.data(), i, scalar(i));
  return bytes;
}

}  // namespace

const TypeInfo& info_of(warpshmem_type_t type) { return kTypeInfos[type]; }

const char* name_of(warpshmem_op_t op) {
  constexpr const char* kNames[] = {"or", "and", "xor", "sum", "prod", "min", "max", "avg"};
  return kNames[op];
}

std::vector<warpshmem_type_t> all_types() {
  std::vector<warpshmem_type_t> types;
  for (int i = 0; i <= WARPSHMEM_COMPLEX128; ++i) types.push_back(static_cast<warpshmem_type_t>(i));
  return types;
}

std::vector<warpshmem_op_t> all_ops() {
  return {WARPSHMEM_OR,   WARPSHMEM_AND, WARPSHMEM_XOR, WARPSHMEM_SUM,
          WARPSHMEM_PROD, WARPSHMEM_MIN, WARPSHMEM_MAX, WARPSHMEM_AVG};
}

bool has_reduction(warpshmem_type_t type, warpshmem_op_t op) {
  if (type == WARPSHMEM_BOOL) return op != WARPSHMEM_AVG;
  if (type >= WARPSHMEM_COMPLEX64) return op == WARPSHMEM_SUM || op == WARPSHMEM_AVG;
  return !info_of(type).is_real() || op >= WARPSHMEM_SUM;
}

uint64_t encode(const TypeInfo& type, double value) {
  if (std::isnan(value)) return sign_bit(type) - 1;
  if (type.scalar_width == 8) return std::bit_cast<uint64_t>(value);
  const uint64_t sign = std::signbit(value) ? sign_bit(type) : 0;
  if (value == 0) return sign;
  const int exponent = std::max(std::ilogb(value), 1 - type.bias);
  const double units = std::nearbyint(std::ldexp(std::abs(value), type.fraction_bits - exponent));
  // The leading bit of `units` adds one to the exponent's field, unless the number is subnormal.
  return sign | ((static_cast<uint64_t>(exponent + type.bias - 1) << type.fraction_bits) +
                 static_cast<uint64_t>(units));
}

double decode(const TypeInfo& type, uint64_t bits) {
  if (type.scalar_width == 8) return std::bit_cast<double>(bits);
  const uint64_t magnitude = bits & (sign_bit(type) - 1);
  const uint64_t one = uint64_t{1} << type.fraction_bits;
  const bool has_infinity = &type != &info_of(WARPSHMEM_FLOAT8_E4M3);
  if (magnitude > sign_bit(type) - (has_infinity ? one : 2)) return NAN;
  const auto field = static_cast<int>(magnitude >> type.fraction_bits);
  const double value = std::ldexp(static_cast<double>(magnitude % one + (field == 0 ? 0 : one)),
                                  std::max(field, 1) - type.bias - type.fraction_bits);
  return (bits & sign_bit(type)) != 0 ? -value : value;
}

uint64_t load_scalar(const TypeInfo& type, const uint8_t* scalars, size_t index) {
  uint64_t bits = 0;
  std::memcpy(&bits, scalars + index * type.scalar_width, type.scalar_width);
  return bits;
}

void store_scalar(const TypeInfo& type, uint8_t* scalars, size_t index, uint64_t bits) {
  std::memcpy(scalars + index * type.scalar_width, &bits, type.scalar_width);
}

Bytes Terms::of_member(int rank, size_t scalars) const {
  return tabulate(info_of(type), scalars, [&](size_t i) { return term_of(*this, rank, i); });
}

Bytes Terms::reduced(size_t scalars) const {
  std::vector<std::vector<size_t>> groups;
  for (size_t rank = 0; rank < nodes.size(); ++rank) {
    const auto known = std::ranges::find_if(
        groups, [&](const auto& ranks) { return nodes[ranks.front()] == nodes[rank]; });
    (known == groups.end() ? groups.emplace_back() : *known).push_back(rank);
  }
  return tabulate(info_of(type), scalars, [&](size_t i) {
    return info_of(type).is_real() ? reduce_reals(*this, groups, i) : reduce_integers(*this, i);
  });
}

void repeat(uint8_t* to, size_t bytes, const Bytes& period, size_t first) {
  for (size_t done = 0; done < bytes;) {
    const size_t start = (first + done) % period.size();
    const size_t run = std::min(bytes - done, period.size() - start);
    std::memcpy(to + done, &period[start], run);
    done += run;
  }
}

}  // namespace conformance
