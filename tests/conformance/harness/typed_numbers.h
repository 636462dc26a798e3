// The reference's arithmetic for warpshmem_type_t, in the order that the library promises.
#pragma once

#include <warpshmem.h>

#include "tests/conformance/harness/numbers.h"

namespace conformance {

/// A complex number counts as two scalars.
struct TypeInfo {
  const char* name;
  size_t width;
  size_t scalar_width = width;
  bool is_signed = false;
  int fraction_bits = 0;  ///< 0 unless it is real
  int bias = 0;

  bool is_real() const { return fraction_bits != 0; }
};

const TypeInfo& info_of(warpshmem_type_t type);
const char* name_of(warpshmem_op_t op);
std::vector<warpshmem_type_t> all_types();
std::vector<warpshmem_op_t> all_ops();
bool has_reduction(warpshmem_type_t type, warpshmem_op_t op);

/// Rounds to nearest, with ties to even. The value is NaN or within the type's range.
uint64_t encode(const TypeInfo& type, double value);
double decode(const TypeInfo& type, uint64_t bits);

uint64_t load_scalar(const TypeInfo& type, const uint8_t* scalars, size_t index);
void store_scalar(const TypeInfo& type, uint8_t* scalars, size_t index, uint64_t bits);

enum class Values : uint8_t {
  random,     ///< reals whose sums must be rounded
  with_nans,  ///< and at most indices one member has a NaN
  one_large,  ///< 256 on the first member, and 1 on the others
};

/// The terms of one reduction, which any PE can compute for any member.
struct Terms {
  /// They repeat after this many scalars, so that a large call's reference is cheap. It is a prime,
  /// so data that an algorithm moves by a wrong number of vectors, slots or stripes still shows.
  static constexpr size_t kPeriod = 509;

  warpshmem_type_t type;
  warpshmem_op_t op;
  Values values;
  uint64_t seed;
  std::span<const int> nodes;  ///< of the members, by rank

  /// The first `scalars` scalars, or one period if that is less.
  Bytes of_member(int rank, size_t scalars) const;

  /// Likewise. A node's members combine in rank order, and reals are then rounded once. Then the
  /// nodes combine by twos, and the first three together where their number is odd.
  Bytes reduced(size_t scalars) const;
};

/// Fills `bytes` bytes with endless copies of `period`, from its byte `first` on.
void repeat(uint8_t* to, size_t bytes, const Bytes& period, size_t first = 0);

}  // namespace conformance
