// The 16-bit floats and the operators of reductions, against plain arithmetic.
#include <gtest/gtest.h>

#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "tests/protocol/noise.h"
#include "warpshmem/collectives/reduction.h"

namespace warpshmem::testing {
namespace {

constexpr unsigned kSign = 0x8000;

/// A 16-bit IEEE format, from its definition.
struct Format {
  int fraction_bits;
  int bias;

  [[nodiscard]] unsigned infinity() const { return 0x7fffU >> fraction_bits << fraction_bits; }

  /// Takes infinity for the next power of two, as rounding does.
  [[nodiscard]] double magnitude(unsigned bits) const {
    const auto exponent = static_cast<int>(bits >> fraction_bits);
    const unsigned one = 1U << fraction_bits;
    return std::ldexp(bits % one + (exponent == 0 ? 0 : one),
                      std::max(exponent, 1) - bias - fraction_bits);
  }

  [[nodiscard]] double value(unsigned bits) const {
    const unsigned size = bits & ~kSign;
    if (size > infinity()) return NAN;
    return std::copysign(size == infinity() ? INFINITY : magnitude(size), bits >= kSign ? -1 : 1);
  }

  /// The nearest value, with ties to even.
  [[nodiscard]] double round(double exact) const {
    if (!std::isfinite(exact) || exact == 0) return exact;
    const double unit = std::ldexp(1, std::max(std::ilogb(exact), 1 - bias) - fraction_bits);
    const double rounded = std::nearbyint(exact / unit) * unit;
    return std::abs(rounded) >= magnitude(infinity()) ? std::copysign(INFINITY, exact) : rounded;
  }
};

template <class T>
constexpr Format kFormat = std::is_same_v<T, Half> ? Format{10, 15} : Format{7, 127};

bool same(double a, double b) {
  return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
}

template <class T>
class Float16 : public ::testing::Test {
 protected:
  static bool narrows_correctly(float wide) {
    return same(kFormat<T>.value(T::narrow(wide).bits), kFormat<T>.round(wide));
  }
};
using Float16Types = ::testing::Types<Half, Bfloat16>;
TYPED_TEST_SUITE(Float16, Float16Types);

TYPED_TEST(Float16, EveryValueWidensExactly) {
  for (unsigned bits = 0; bits <= 0xffff; ++bits) {
    const TypeParam narrow = {static_cast<std::uint16_t>(bits)};
    ASSERT_TRUE(same(narrow.widen(), kFormat<TypeParam>.value(bits))) << std::hex << bits;
  }
}

TYPED_TEST(Float16, EveryValueAndEveryTieWithItsNeighboursRoundsToNearestEven) {
  constexpr Format format = kFormat<TypeParam>;
  for (unsigned bits = 0; bits < format.infinity(); ++bits) {
    const auto tie = static_cast<float>((format.magnitude(bits) + format.magnitude(bits + 1)) / 2);
    for (const float wide : {static_cast<float>(format.magnitude(bits)), std::nextafter(tie, 0.0F),
                             tie, std::nextafter(tie, INFINITY)}) {
      ASSERT_TRUE(this->narrows_correctly(wide) && this->narrows_correctly(-wide)) << wide;
    }
  }
}

TYPED_TEST(Float16, FloatsOfEveryExponentNarrowCorrectlyAndNansStayNans) {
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
  if (std::isunordered(x, y)) return same(result, x) || same(result, y);
  return result == (op == ReduceOp::least ? std::min(x, y) : std::max(x, y));
}

template <class T>
bool float16_is_right(ReduceOp op, T x, T y, T result) {
  constexpr Format format = kFormat<T>;
  const double a = format.value(x.bits);
  const double b = format.value(y.bits);
  if (op == ReduceOp::sum) return same(format.value(result.bits), format.round(a + b));
  if (op == ReduceOp::product) return same(format.value(result.bits), format.round(a * b));
  return float_is_right(op, a, b, format.value(result.bits));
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
    const auto result = std::bit_cast<Elements>(reduction(a, b));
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

TEST(Reductions, SixteenBitFloatsAreCorrectlyRounded) {
  for (const ReduceOp op : kArithmetic) {
    check_elements<Half>({op, Element<warpshmem_half>::type}, float16_is_right);
    check_elements<Bfloat16>({op, Element<warpshmem_bfloat16>::type}, float16_is_right);
  }
}

TEST(Reductions, GreatestLocatedValueTakesTheSmallerLocationOfEquals) {
  using Located = std::array<double, 2>;
  const auto expect_winner = [](Located winner, Located loser) {
    const Reduction greatest = {ReduceOp::greatest, ElementType::located_double};
    const auto a = std::bit_cast<Vector>(winner);
    const auto b = std::bit_cast<Vector>(loser);
    EXPECT_EQ(std::bit_cast<Located>(greatest(a, b)), winner);
    EXPECT_EQ(std::bit_cast<Located>(greatest(b, a)), winner);
  };
  expect_winner({2, 9}, {1, 3});
  expect_winner({-1, 9}, {-2, 3});
  expect_winner({5, 3}, {5, 9});
}

}  // namespace
}  // namespace warpshmem::testing
