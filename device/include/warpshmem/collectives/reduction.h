// The operators of reductions, applied to a vector of elements at a time.
#pragma once

#include "../primitives/float16.h"
#include "../primitives/memory.h"

namespace warpshmem {

enum class ReduceOp : uint8_t { bit_or, bit_and, bit_xor, sum, product, least, greatest };

// clang-format off
enum class ElementType : uint8_t {
  u8, i8, u16, i16, u32, i32, u64, i64, f16, bf16, f32, f64,
  located_double,  ///< a value and its location; of equal values the smaller location is greatest
};
// clang-format on

/// The ElementType of a C type.
template <class T>
struct Element {
  static constexpr unsigned kSizeClass = sizeof(T) == 8 ? 3 : sizeof(T) / 2;
  static constexpr auto type =
      static_cast<ElementType>(2 * kSizeClass + (static_cast<T>(-1) < T{1} ? 1 : 0));
};
template <ElementType Type>
struct ElementOf {
  static constexpr ElementType type = Type;
};
template <>
struct Element<warpshmem_half> : ElementOf<ElementType::f16> {};
template <>
struct Element<warpshmem_bfloat16> : ElementOf<ElementType::bf16> {};
template <>
struct Element<float> : ElementOf<ElementType::f32> {};
template <>
struct Element<double> : ElementOf<ElementType::f64> {};

/// Device code passes constants, which leave one case after inlining. The library's kernels take
/// the choice at run time, so that one kernel serves every type.
struct Reduction {
  ReduceOp op = ReduceOp::bit_or;
  ElementType type = ElementType::u8;

  WARPSHMEM_INLINE Vector operator()(Vector a, Vector b) const {
    if (op == ReduceOp::bit_or) return {a.low | b.low, a.high | b.high};
    if (op == ReduceOp::bit_and) return {a.low & b.low, a.high & b.high};
    if (op == ReduceOp::bit_xor) return {a.low ^ b.low, a.high ^ b.high};
    switch (type) {
      case ElementType::f32:
        return apply<float>(a, b);
      case ElementType::f64:
        return apply<double>(a, b);
      case ElementType::f16:
        return apply<Half>(a, b);
      case ElementType::bf16:
        return apply<Bfloat16>(a, b);
      case ElementType::u8:
      case ElementType::i8:
        return apply_integer<uint8_t>(a, b, 0x8080808080808080);
      case ElementType::u16:
      case ElementType::i16:
        return apply_integer<uint16_t>(a, b, 0x8000800080008000);
      case ElementType::u32:
      case ElementType::i32:
        return apply_integer<uint32_t>(a, b, 0x8000000080000000);
      case ElementType::u64:
      case ElementType::i64:
        return apply_integer<uint64_t>(a, b, 0x8000000000000000);
      default:
        return greater_located(a, b);
    }
  }

 private:
  // Narrow integers would be promoted to int, whose overflow is undefined.
  static WARPSHMEM_INLINE uint32_t widen(uint8_t value) { return value; }
  static WARPSHMEM_INLINE uint32_t widen(uint16_t value) { return value; }
  static WARPSHMEM_INLINE float widen(Half value) { return value.widen(); }
  static WARPSHMEM_INLINE float widen(Bfloat16 value) { return value.widen(); }
  template <class T>
  static WARPSHMEM_INLINE T widen(T value) {
    return value;
  }

  static WARPSHMEM_INLINE Half narrow(float wide, Half /*like*/) { return Half::narrow(wide); }
  static WARPSHMEM_INLINE Bfloat16 narrow(float wide, Bfloat16 /*like*/) {
    return Bfloat16::narrow(wide);
  }
  template <class Wide, class T>
  static WARPSHMEM_INLINE T narrow(Wide wide, T /*like*/) {
    return static_cast<T>(wide);
  }

  template <class T, class Operation>
  static WARPSHMEM_INLINE uint64_t each_in_word(uint64_t a, uint64_t b, Operation operation) {
    uint64_t result = 0;
    WARPSHMEM_UNROLL
    for (unsigned shift = 0; shift < 64; shift += 8 * sizeof(T)) {
      result |= to_bits(operation(from_bits<T>(a >> shift), from_bits<T>(b >> shift))) << shift;
    }
    return result;
  }

  template <class T, class Operation>
  static WARPSHMEM_INLINE Vector each(Vector a, Vector b, Operation operation) {
    return {each_in_word<T>(a.low, b.low, operation), each_in_word<T>(a.high, b.high, operation)};
  }

  template <class T>
  WARPSHMEM_INLINE Vector apply(Vector a, Vector b) const {
    if (op == ReduceOp::sum) {
      return each<T>(a, b, [](T x, T y) { return narrow(widen(x) + widen(y), x); });
    }
    if (op == ReduceOp::product) {
      return each<T>(a, b, [](T x, T y) { return narrow(widen(x) * widen(y), x); });
    }
    const bool wants_least = op == ReduceOp::least;
    return each<T>(
        a, b, [wants_least](T x, T y) { return (widen(y) < widen(x)) == wants_least ? y : x; });
  }

  /// Signed integers add and multiply as unsigned ones, and compare so with the sign bit flipped.
  template <class Unsigned>
  WARPSHMEM_INLINE Vector apply_integer(Vector a, Vector b, uint64_t sign_bits) const {
    const bool compares = op == ReduceOp::least || op == ReduceOp::greatest;
    const uint64_t flip = compares && static_cast<unsigned>(type) % 2 == 1 ? sign_bits : 0;
    const Vector result =
        apply<Unsigned>({a.low ^ flip, a.high ^ flip}, {b.low ^ flip, b.high ^ flip});
    return {result.low ^ flip, result.high ^ flip};
  }

  static WARPSHMEM_INLINE Vector greater_located(Vector a, Vector b) {
    const auto x = from_bits<double>(a.low);
    const auto y = from_bits<double>(b.low);
    const bool takes_b = y > x || (y == x && from_bits<double>(b.high) < from_bits<double>(a.high));
    return {takes_b ? b.low : a.low, takes_b ? b.high : a.high};
  }
};

}  // namespace warpshmem
