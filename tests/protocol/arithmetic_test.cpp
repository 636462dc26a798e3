// The narrow floats and the operators of reductions, against plain arithmetic.
#include <gtest/gtest.h>

#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "core/collectives/any_collective.h"
#include "tests/protocol/noise.h"

namespace warpshmem::testing {
namespace {

/// A format of 8 or 16 bits, from its definition.
struct Format {
  unsigned sign;
  int fraction_bits;
  int bias;
  bool has_infinity = true;

  /// The first code past the finite numbers.
  [[nodiscard]] unsigned infinity() const {
    return has_infinity ? (sign - 1) >> fraction_bits << fraction_bits : sign - 1;
  }

  /// Takes infinity for the next power of two, as rounding does.
  [[nodiscard]] double magnitude(unsigned bits) const {
    const auto exponent = static_cast<int>(bits >> fraction_bits);
    const unsigned one = 1U << fraction_bits;
    return std::ldexp(bits % one + (exponent == 0 ? 0 : one),
                      std::max(exponent, 1) - bias - fraction_bits);
  }

  [[nodiscard]] double value(unsigned bits) const {
    const unsigned size = bits & ~sign;
    if (size > infinity() || (size == infinity() && !has_infinity)) return NAN;
    return std::copysign(size == infinity() ? INFINITY : magnitude(size), bits >= sign ? -1 : 1);
  }

  /// The nearest value, with ties to even.
  [[nodiscard]] double round(double exact) const {
    const double most = magnitude(infinity() - 1);
    if (!has_infinity && std::abs(exact) > most) return std::copysign(most, exact);
    if (!std::isfinite(exact) || exact == 0) return exact;
    const double unit = std::ldexp(1, std::max(std::ilogb(exact), 1 - bias) - fraction_bits);
    const double rounded = std::nearbyint(exact / unit) * unit;
    return std::abs(rounded) >= magnitude(infinity()) ? std::copysign(INFINITY, exact) : rounded;
  }
};

template <class T>
constexpr Format kFormat = std::is_same_v<T, Half>         ? Format{0x8000, 10, 15}
                           : std::is_same_v<T, Bfloat16>   ? Format{0x8000, 7, 127}
                           : std::is_same_v<T, Float8E5M2> ? Format{0x80, 2, 15}
                                                           : Format{0x80, 3, 7, false};

bool same(double a, double b) {
  return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
}

template <class T>
class NarrowFloat : public ::testing::Test {
 protected:
  static bool narrows_correctly(float wide) {
    return same(kFormat<T>.value(T::narrow(wide).bits), kFormat<T>.round(wide));
  }
};
using NarrowFloatTypes = ::testing::Types<Half, Bfloat16, Float8E4M3, Float8E5M2>;
TYPED_TEST_SUITE(NarrowFloat, NarrowFloatTypes);

TYPED_TEST(NarrowFloat, EveryValueWidensExactly) {
  for (unsigned bits = 0; bits < 2 * kFormat<TypeParam>.sign; ++bits) {
    const TypeParam narrow = {static_cast<decltype(TypeParam::bits)>(bits)};
    ASSERT_TRUE(same(narrow.widen(), kFormat<TypeParam>.value(bits))) << std::hex << bits;
  }
}

TYPED_TEST(NarrowFloat, EveryValueAndEveryTieWithItsNeighboursRoundsToNearestEven) {
  constexpr Format format = kFormat<TypeParam>;
  for (unsigned bits = 0; bits < format.infinity(); ++bits) {
    const auto tie = static_cast<float>((format.magnitude(bits) + format.magnitude(bits + 1)) / 2);
    for (const float wide : {static_cast<float>(format.magnitude(bits)), std::nextafter(tie, 0.0F),
                             tie, std::nextafter(tie, INFINITY)}) {
      ASSERT_TRUE(this->narrows_correctly(wide) && this->narrows_correctly(-wide)) << wide;
    }
  }
}

TYPED_TEST(NarrowFloat, FloatsOfEveryExponentNarrowCorrectlyAndNansStayNans) {
  for (std::uint32_t high = 0; high <= 0xffff; ++high) {
    for (const std::uint32_t low : {0U, 1U, 0xffffU}) {
      const std::uint32_t bits = high << 16 | low;
      ASSERT_TRUE(this->narrows_correctly(std::bit_cast<float>(bits))) << std::hex << bits;
    }
  }
}

constexpr std::array kArithmetic = {ReduceOp::sum, ReduceOp::product, ReduceOp::least,
                                    ReduceOp::greatest};
constexpr std::array kBitwise = {ReduceOp::bit_or, ReduceOp::bit_and, ReduceOp::bit_xor};

template <class T>
bool integer_is_right(ReduceOp op, T x, T y, T result) {
  const auto a = static_cast<std::uint64_t>(std::make_unsigned_t<T>(x));
  const auto b = static_cast<std::uint64_t>(std::make_unsigned_t<T>(y));
  if (op == ReduceOp::bit_or) return result == static_cast<T>(a | b);
  if (op == ReduceOp::bit_and) return result == static_cast<T>(a & b);
  if (op == ReduceOp::bit_xor) return result == static_cast<T>(a ^ b);
  if (op == ReduceOp::sum) return result == static_cast<T>(a + b);
  if (op == ReduceOp::product) return result == static_cast<T>(a * b);
  return result == (op == ReduceOp::least ? std::min(x, y) : std::max(x, y));
}

template <class T>
bool float_is_right(ReduceOp op, T x, T y, T result) {
  if (op == ReduceOp::sum) return same(result, x + y);
  if (op == ReduceOp::product) return same(result, x * y);
  if (std::isunordered(x, y)) return std::isnan(result);
  if (x == y) return same(result, std::signbit(x) == (op == ReduceOp::least) ? x : y);
  return result == (op == ReduceOp::least ? std::min(x, y) : std::max(x, y));
}

template <class T>
bool narrow_is_right(ReduceOp op, T x, T y, T result) {
  constexpr Format format = kFormat<T>;
  const double a = format.value(x.bits);
  const double b = format.value(y.bits);
  if (op == ReduceOp::sum) return same(format.value(result.bits), format.round(a + b));
  if (op == ReduceOp::product) return same(format.value(result.bits), format.round(a * b));
  return float_is_right(op, a, b, format.value(result.bits));
}

/// As the library's kernels do it for a team of `members`, of which two have terms.
Vector combine(Reduction reduction, Vector a, Vector b, int members = 2) {
  const AnyReducer reducer =
      AnyCollective({CallKind::reduce, 0, nullptr, nullptr, {}, reduction}, members).reducer();
  AnyReducer::Total total = reducer.start(a);
  reducer.add(total, b);
  return reducer.finish(total);
}

template <class T, class Elements = std::array<T, sizeof(Vector) / sizeof(T)>>
Elements combine_elements(Reduction reduction, Elements a, Elements b, int members = 2) {
  return std::bit_cast<Elements>(
      combine(reduction, std::bit_cast<Vector>(a), std::bit_cast<Vector>(b), members));
}

/// Applies `reduction` to random vectors, and asks `is_right` about each element.
template <class T>
void check_elements(Reduction reduction, bool (*is_right)(ReduceOp, T, T, T)) {
  using Elements = std::array<T, sizeof(Vector) / sizeof(T)>;
  Random random(9);
  for (int trial = 0; trial < 2000; ++trial) {
    const Vector a = {random(), random()};
    // The high halves differ in few bits, so that floats are near enough to cancel and round.
    const std::uint64_t flips = random();
    const Vector b = {random(), a.high ^ (flips & flips >> 1 & flips >> 2)};
    const auto x = std::bit_cast<Elements>(a);
    const auto y = std::bit_cast<Elements>(b);
    const auto result = std::bit_cast<Elements>(combine(reduction, a, b));
    for (std::size_t i = 0; i < x.size(); ++i) {
      ASSERT_TRUE(is_right(reduction.op, x[i], y[i], result[i]))
          << "operator " << static_cast<int>(reduction.op) << ", type "
          << static_cast<int>(reduction.type) << ", trial " << trial << ", element " << i;
    }
  }
}

template <class... Integers>
void check_integers(ReduceOp op) {
  (check_elements<Integers>({op, Element<Integers>::type}, integer_is_right), ...);
}

TEST(Reductions, IntegersOfEveryWidthAndSignMatchScalarCode) {
  const auto check = check_integers<std::uint8_t, std::int8_t, std::uint16_t, std::int16_t,
                                    std::uint32_t, std::int32_t, std::uint64_t, std::int64_t>;
  for (const ReduceOp op : kArithmetic) check(op);
  for (const ReduceOp op : kBitwise) check(op);
}

TEST(Reductions, FloatsMatchScalarCode) {
  for (const ReduceOp op : kArithmetic) {
    check_elements<float>({op, Element<float>::type}, float_is_right);
    check_elements<double>({op, Element<double>::type}, float_is_right);
  }
}

TEST(Reductions, NarrowFloatsAreCorrectlyRounded) {
  for (const ReduceOp op : kArithmetic) {
    check_elements<Half>({op, Element<warpshmem_half>::type}, narrow_is_right);
    check_elements<Bfloat16>({op, Element<warpshmem_bfloat16>::type}, narrow_is_right);
    check_elements<Float8E4M3>({op, ElementType::f8_e4m3}, narrow_is_right);
    check_elements<Float8E5M2>({op, ElementType::f8_e5m2}, narrow_is_right);
  }
}

TEST(Reductions, AnAverageOfIntegersRoundsTowardsZero) {
  EXPECT_EQ(combine_elements<std::int64_t>({ReduceOp::average, ElementType::i64}, {-4, INT64_MAX},
                                           {-3, 0}, 3),
            (std::array<std::int64_t, 2>{-2, INT64_MAX / 3}));
  EXPECT_EQ(combine_elements<std::int8_t>({ReduceOp::average, ElementType::i8}, {-128, 100, -1, 5},
                                          {0, 27, 0, 2}),
            (std::array<std::int8_t, 16>{-64, 63, 0, 3}));
  EXPECT_EQ(combine_elements<std::uint32_t>({ReduceOp::average, ElementType::u32},
                                            {UINT32_MAX, 1, 2, 9}, {0, 0, 2, 0}),
            (std::array<std::uint32_t, 4>{UINT32_MAX / 2, 0, 2, 4}));
}

TEST(Reductions, AnAverageOfHalvesDoesNotOverflowOnItsWay) {
  using Bits = std::array<std::uint16_t, 8>;
  const Bits largest = {0x7bff};
  EXPECT_EQ(
      combine_elements<std::uint16_t>({ReduceOp::average, ElementType::f16}, largest, largest),
      largest);
}

TEST(Reductions, BoolsStayZeroOrOne) {
  using Bools = std::array<std::uint8_t, 16>;
  for (const auto& [op, result] : {std::pair{ReduceOp::sum, Bools{0, 1, 1, 1}},
                                   {ReduceOp::greatest, {0, 1, 1, 1}},
                                   {ReduceOp::product, {0, 0, 0, 1}},
                                   {ReduceOp::least, {0, 0, 0, 1}},
                                   {ReduceOp::bit_xor, {0, 1, 1, 0}}}) {
    EXPECT_EQ(
        combine_elements<std::uint8_t>({op, ElementType::boolean}, {0, 0, 1, 1}, {0, 1, 0, 1}),
        result);
  }
}

TEST(Reductions, ComplexNumbersAddByParts) {
  EXPECT_EQ(combine_elements<float>({ReduceOp::sum, ElementType::complex64}, {1, 2, 3, 4},
                                    {10, 20, 30, 40}),
            (std::array<float, 4>{11, 22, 33, 44}));
  EXPECT_EQ(combine_elements<double>({ReduceOp::average, ElementType::complex128}, {1, 2}, {2, -8}),
            (std::array<double, 2>{1.5, -3}));
}

TEST(Reductions, GreatestLocatedValueTakesTheSmallerLocationOfEquals) {
  using Located = std::array<double, 2>;
  const auto expect_winner = [](Located winner, Located loser) {
    for (const auto& [first, second] : {std::pair(winner, loser), std::pair(loser, winner)}) {
      auto total = std::bit_cast<Vector>(first);
      LocatedReducer::add(total, std::bit_cast<Vector>(second));
      EXPECT_EQ(std::bit_cast<Located>(total)[1], winner[1]);
    }
  };
  expect_winner({2, 9}, {1, 3});
  expect_winner({-1, 9}, {-2, 3});
  expect_winner({5, 3}, {5, 9});
  expect_winner({NAN, 9}, {5, 3});
  expect_winner({NAN, 3}, {NAN, 9});
}

}  // namespace
}  // namespace warpshmem::testing
