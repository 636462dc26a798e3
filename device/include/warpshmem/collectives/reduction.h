// The operators of reductions, applied to a vector of elements at a time.
#pragma once

#include "../primitives/float16.h"
#include "../primitives/memory.h"

namespace warpshmem {

/// The values of these two are those of warpshmem_op_t and warpshmem_type_t.
enum class ReduceOp : uint8_t { bit_or, bit_and, bit_xor, sum, product, least, greatest, average };

// clang-format off
enum class ElementType : uint8_t {
  u8, i8, u16, i16, u32, i32, u64, i64, f16, bf16, f32, f64,
  f8_e4m3, f8_e5m2, boolean, complex64, complex128,
  located_double,  ///< a value and its location; of equal values the smaller location is greatest
};
// clang-format on

/// A call that only moves data has the default operator.
struct Reduction {
  ReduceOp op = ReduceOp::bit_or;
  ElementType type = ElementType::u8;

  [[nodiscard]] WARPSHMEM_INLINE bool is_of_integers() const { return type <= ElementType::i64; }
  [[nodiscard]] WARPSHMEM_INLINE bool is_signed() const {
    return static_cast<unsigned>(type) % 2 == 1;
  }
};

// A reducer combines terms, in the order in which it is given them:
//   Total start(Vector)   void add(Total&, Vector)   Vector finish(Total)
// visit(action) calls `action` with the fastest reducer that does the same. Device code holds
// constants, which leave one operator after inlining.

/// Signed integers add and multiply as unsigned ones, and compare so with the sign bit flipped.
template <class Unsigned>
struct IntegerReducer {
  using Total = Vector;

  Reduction reduction;

  static WARPSHMEM_INLINE Total start(Vector term) { return term; }
  static WARPSHMEM_INLINE Vector finish(Total total) { return total; }
  WARPSHMEM_INLINE void add(Total& total, Vector term) const {
    total = {combine(total.low, term.low), combine(total.high, term.high)};
  }
  template <class Action>
  WARPSHMEM_INLINE void visit(Action action) const {
    action(*this);
  }

 private:
  static constexpr unsigned kBits = 8 * sizeof(Unsigned);
  // A narrower type would be promoted to int, whose overflow is undefined.
  using Word = typename UnsignedOfSize<larger<size_t>(sizeof(Unsigned), 4)>::type;

  template <class Operation>
  static WARPSHMEM_INLINE uint64_t each(uint64_t a, uint64_t b, Operation operation) {
    uint64_t result = 0;
    WARPSHMEM_UNROLL
    for (unsigned shift = 0; shift < 64; shift += kBits) {
      const Word one =
          operation(static_cast<Unsigned>(a >> shift), static_cast<Unsigned>(b >> shift));
      result |= uint64_t{static_cast<Unsigned>(one)} << shift;
    }
    return result;
  }

  [[nodiscard]] WARPSHMEM_INLINE uint64_t combine(uint64_t a, uint64_t b) const {
    const ReduceOp op = reduction.op;
    if (op == ReduceOp::bit_or) return a | b;
    if (op == ReduceOp::bit_and) return a & b;
    if (op == ReduceOp::bit_xor) return a ^ b;
    if (op == ReduceOp::sum) return each(a, b, [](Word x, Word y) { return x + y; });
    if (op == ReduceOp::product) return each(a, b, [](Word x, Word y) { return x * y; });
    const Word flip = reduction.is_signed() ? Word{1} << (kBits - 1) : 0;
    return each(a, b, [&](Word x, Word y) {
      return ((y ^ flip) < (x ^ flip)) == (op == ReduceOp::least) ? y : x;
    });
  }
};

/// Elements that are narrower than `Wide` are rounded once, at the end.
template <class Float, class Wide = float>
struct FloatReducer {
  static constexpr unsigned kCount = sizeof(Vector) / sizeof(Float);

  struct Total {
    Wide values[kCount];
  };

  Reduction reduction;

  static WARPSHMEM_INLINE Total start(Vector term) {
    Total total;
    if constexpr (sizeof(Float) == 2) {
      const auto words = reinterpret<Words>(term);
      WARPSHMEM_UNROLL
      for (unsigned i = 0; i < kCount; i += 2) {
        const FloatPair pair = Float::widen_pair(words.values[i / 2]);
        total.values[i] = pair.low;
        total.values[i + 1] = pair.high;
      }
    } else if constexpr (sizeof(Float) == 1) {
      const auto elements = reinterpret<Elements>(term);
      WARPSHMEM_UNROLL
      for (unsigned i = 0; i < kCount; ++i) total.values[i] = elements.values[i].widen();
    } else {
      total = reinterpret<Total>(term);
    }
    return total;
  }

  WARPSHMEM_INLINE void add(Total& total, Vector term) const {
    const ReduceOp op = reduction.op;
    if (op == ReduceOp::sum) return each(total, term, [](Wide x, Wide y) { return sum_of(x, y); });
    if (op == ReduceOp::product) {
      return each(total, term, [](Wide x, Wide y) { return product_of(x, y); });
    }
    each(total, term, [&](Wide x, Wide y) { return extreme_of(x, y, op == ReduceOp::least); });
  }

  static WARPSHMEM_INLINE Vector finish(const Total& total) {
    if constexpr (sizeof(Float) == 2) {
      Words words;
      WARPSHMEM_UNROLL
      for (unsigned i = 0; i < kCount; i += 2) {
        words.values[i / 2] = Float::narrow_pair({total.values[i], total.values[i + 1]});
      }
      return reinterpret<Vector>(words);
    } else if constexpr (sizeof(Float) == 1) {
      Elements elements;
      WARPSHMEM_UNROLL
      for (unsigned i = 0; i < kCount; ++i) elements.values[i] = Float::narrow(total.values[i]);
      return reinterpret<Vector>(elements);
    } else {
      return reinterpret<Vector>(total);
    }
  }

  template <class Action>
  WARPSHMEM_INLINE void visit(Action action) const {
    action(*this);
  }

 private:
  struct Elements {
    Float values[kCount];
  };
  struct Words {
    uint32_t values[4];
  };

  template <class Operation>
  static WARPSHMEM_INLINE void each(Total& total, Vector term, Operation operation) {
    const Total other = start(term);
    WARPSHMEM_UNROLL
    for (unsigned i = 0; i < kCount; ++i) {
      total.values[i] = operation(total.values[i], other.values[i]);
    }
  }

  /// A NaN wins, and -0 is less than +0. It compares bits, so that no compiler flag changes it.
  static WARPSHMEM_INLINE Wide extreme_of(Wide x, Wide y, bool wants_least) {
    using Bits = typename UnsignedOfSize<sizeof(Wide)>::type;
    constexpr Bits kSign = Bits{1} << (8 * sizeof(Wide) - 1);
    constexpr auto kInfinity = static_cast<Bits>(sizeof(Wide) == 4 ? 0x7f800000 : 0x7ffULL << 52);
    const auto merit = [&](Wide value) -> Bits {
      const auto bits = reinterpret<Bits>(value);
      const Bits rising = (bits & kSign) != 0 ? ~bits : bits | kSign;
      return (bits & ~kSign) > kInfinity ? ~Bits{0} : wants_least ? ~rising : rising;
    };
    return merit(y) > merit(x) ? y : x;
  }
};

/// The greatest located_double.
struct LocatedReducer {
  using Total = Vector;

  Reduction reduction;

  static WARPSHMEM_INLINE Total start(Vector term) { return term; }
  static WARPSHMEM_INLINE Vector finish(Total total) { return total; }
  static WARPSHMEM_INLINE void add(Total& total, Vector term) {
    const auto x = from_bits<double>(total.low);
    const auto y = from_bits<double>(term.low);
    const auto is_nan = [](double value) { return to_bits(value) << 1 > 0x7ffULL << 53; };
    const bool is_earlier = from_bits<double>(term.high) < from_bits<double>(total.high);
    const bool takes_term =
        is_nan(x) ? is_nan(y) && is_earlier : !(y <= x) || (y == x && is_earlier);
    total = {takes_term ? term.low : total.low, takes_term ? term.high : total.high};
  }
  template <class Action>
  WARPSHMEM_INLINE void visit(Action action) const {
    action(*this);
  }
};

/// That of a call which only moves data, and so has one term.
using Copier = IntegerReducer<uint64_t>;

template <ElementType Type, class ItsReducer>
struct ElementOf {
  static constexpr ElementType type = Type;
  using Reducer = ItsReducer;
};

/// The ElementType and the reducer of a C type.
template <class T>
struct Element : ElementOf<static_cast<ElementType>(2 * (sizeof(T) == 8 ? 3 : sizeof(T) / 2) +
                                                    (static_cast<T>(-1) < T{1} ? 1 : 0)),
                           IntegerReducer<typename UnsignedOfSize<sizeof(T)>::type>> {};
template <>
struct Element<void> : ElementOf<ElementType::u8, Copier> {};
template <>
struct Element<warpshmem_half> : ElementOf<ElementType::f16, FloatReducer<Half>> {};
template <>
struct Element<warpshmem_bfloat16> : ElementOf<ElementType::bf16, FloatReducer<Bfloat16>> {};
template <>
struct Element<float> : ElementOf<ElementType::f32, FloatReducer<float>> {};
template <>
struct Element<double> : ElementOf<ElementType::f64, FloatReducer<double, double>> {};

}  // namespace warpshmem
