// A call whose kind, type and operator are chosen at run time, so that one kernel serves them all.
#pragma once

#include "warpshmem/collectives/call.h"
#include "warpshmem/primitives/float8.h"

namespace warpshmem {

WARPSHMEM_INLINE constexpr unsigned width_of(ElementType type) {
  if (type <= ElementType::i64) return 1U << (static_cast<unsigned>(type) / 2);
  if (type <= ElementType::bf16) return 2;
  if (type == ElementType::f32) return 4;
  if (type == ElementType::f64 || type == ElementType::complex64) return 8;
  return type <= ElementType::boolean ? 1 : 16;
}

/// Divides the total before it is rounded. Integers round towards zero.
template <class Reducer>
struct Dividing : Reducer {
  unsigned divisor;

  [[nodiscard]] WARPSHMEM_INLINE Vector finish(typename Reducer::Total total) const {
    if (divisor != 1) divide(total);
    return Reducer::finish(total);
  }

 private:
  template <class Floats>
  WARPSHMEM_INLINE void divide(Floats& total) const {
    WARPSHMEM_UNROLL
    for (auto& value : total.values) value /= static_cast<float>(divisor);
  }

  WARPSHMEM_INLINE void divide(Vector& total) const {
    const unsigned bits = 8 * width_of(this->reduction.type);
    WARPSHMEM_NO_UNROLL
    for (unsigned done = 0; done < 128; done += bits) {
      const uint64_t top = total.low << (64 - bits);
      const bool is_negative = this->reduction.is_signed() && top >> 63 != 0;
      const uint64_t magnitude = ((is_negative ? 0 - top : top) >> (64 - bits)) / divisor;
      const uint64_t quotient = (is_negative ? 0 - magnitude : magnitude) << (64 - bits);
      total = bits == 64 ? Vector{total.high, quotient}
                         : Vector{total.low >> bits | total.high << (64 - bits),
                                  total.high >> bits | quotient};
    }
  }
};

/// For the integer and floating-point types, and any operator but `average`.
struct AnyReducer {
  struct Total {
    Vector room[4];
  };

  Reduction reduction;
  unsigned divisor;

  [[nodiscard]] WARPSHMEM_INLINE Total start(Vector term) const {
    Total total = {};
    dispatch([&](auto typed) { put(total, typed.start(term)); });
    return total;
  }
  WARPSHMEM_INLINE void add(Total& total, Vector term) const {
    dispatch([&](auto typed) {
      auto own = get<typename decltype(typed)::Total>(total);
      typed.add(own, term);
      put(total, own);
    });
  }
  [[nodiscard]] WARPSHMEM_INLINE Vector finish(const Total& total) const {
    Vector result = {};
    dispatch(
        [&](auto typed) { result = typed.finish(get<typename decltype(typed)::Total>(total)); });
    return result;
  }

  /// A GPU has kernels of their own for the commonest cases, and one loop for all the others.
  template <class Action>
  WARPSHMEM_INLINE void visit(Action action) const {
    if constexpr (kOnHost) {
      dispatch(action);
    } else {
      action(*this);
    }
  }

 private:
  template <class Typed>
  static WARPSHMEM_INLINE void put(Total& total, const Typed& own) {
    __builtin_memcpy(&total, &own, sizeof own);
  }
  template <class Typed>
  static WARPSHMEM_INLINE Typed get(const Total& total) {
    Typed own;
    __builtin_memcpy(&own, &total, sizeof own);
    return own;
  }

  template <class Action>
  WARPSHMEM_INLINE void dispatch(Action action) const {
    const auto with = [&](auto typed) { action(Dividing<decltype(typed)>{typed, divisor}); };
    switch (reduction.type) {
      case ElementType::f16:
        return with(FloatReducer<Half>{reduction});
      case ElementType::bf16:
        return with(FloatReducer<Bfloat16>{reduction});
      case ElementType::f32:
        return with(FloatReducer<float>{reduction});
      case ElementType::f64:
        return with(FloatReducer<double, double>{reduction});
      case ElementType::f8_e4m3:
        return with(FloatReducer<Float8E4M3>{reduction});
      case ElementType::f8_e5m2:
        return with(FloatReducer<Float8E5M2>{reduction});
      case ElementType::u8:
      case ElementType::i8:
        return with(IntegerReducer<uint8_t>{reduction});
      case ElementType::u16:
      case ElementType::i16:
        return with(IntegerReducer<uint16_t>{reduction});
      case ElementType::u32:
      case ElementType::i32:
        return with(IntegerReducer<uint32_t>{reduction});
      default:
        return with(IntegerReducer<uint64_t>{reduction});
    }
  }
};

struct AnyCollective : Collective {
  static constexpr bool kIsCommon = false;

  AnyCollective() = default;

  /// As in PyTorch, a sum of bools is their or, and a product their and. Complex numbers only add.
  AnyCollective(const Collective& call, int members)
      : Collective(call), arithmetic_(call.reduction) {
    auto& [op, type] = arithmetic_;
    if (op == ReduceOp::average) {
      op = ReduceOp::sum;
      divisor_ = static_cast<unsigned>(members);
    }
    if (type == ElementType::boolean) {
      type = ElementType::u8;
      if (op == ReduceOp::sum || op == ReduceOp::greatest) op = ReduceOp::bit_or;
      if (op == ReduceOp::product || op == ReduceOp::least) op = ReduceOp::bit_and;
    }
    if (type == ElementType::complex64) type = ElementType::f32;
    if (type == ElementType::complex128) type = ElementType::f64;
  }

  /// For a level of the tree. Floats are divided at the first, so that an average that the type can
  /// hold does not overflow on its way; integers are divided at the last, and so rounded once.
  [[nodiscard]] WARPSHMEM_INLINE AnyReducer reducer(bool is_first = true,
                                                    bool is_last = true) const {
    return {arithmetic_, (arithmetic_.is_of_integers() ? is_last : is_first) ? divisor_ : 1};
  }

 private:
  Reduction arithmetic_;
  unsigned divisor_ = 1;
};

/// A sum, or an average over a power of two. That has the bits of Dividing, from short code.
template <class Float>
struct SumOf : FloatReducer<Float> {
  using Sum = FloatReducer<Float>;

  /// Changes no sum, not even one of zeros.
  static constexpr uint64_t kNegativeZeros =
      sizeof(Float) == 2 ? 0x8000800080008000 : 0x8000000080000000;

  explicit WARPSHMEM_INLINE SumOf(unsigned divisor)
      : Sum{{ReduceOp::sum}}, factor_(reinterpret<float>((127 - lowest_bit(divisor)) << 23)) {}

  [[nodiscard]] WARPSHMEM_INLINE Vector finish(typename Sum::Total total) const {
    WARPSHMEM_UNROLL
    for (float& value : total.values) value = product_of(value, factor_);
    return Sum::finish(total);
  }

 private:
  float factor_;
};

/// The sums and averages of float, half and bfloat16, with no choice left for each vector.
struct FloatSums {
  AnyReducer any;

  [[nodiscard]] WARPSHMEM_INLINE bool applies() const {
    const auto [op, type] = any.reduction;
    return op == ReduceOp::sum && type >= ElementType::f16 && type <= ElementType::f32;
  }

  [[nodiscard]] WARPSHMEM_INLINE bool divides() const {
    return (any.divisor & (any.divisor - 1)) != 0;
  }

  /// If it divides(), `action` must do that itself.
  template <class Action>
  WARPSHMEM_INLINE void visit(Action action) const {
    if (any.reduction.type == ElementType::bf16) return action(SumOf<Bfloat16>(any.divisor));
    if (any.reduction.type == ElementType::f16) return action(SumOf<Half>(any.divisor));
    action(SumOf<float>(any.divisor));
  }
};

/// A call of a kind that has kernels of its own, and for which CollectiveWork::is_common() holds.
template <CallKind Known>
struct CommonCollective : AnyCollective {
  static constexpr CallKind kind = Known;
  static constexpr bool kIsCommon = true;

  [[nodiscard]] WARPSHMEM_INLINE FloatSums reducer() const { return {AnyCollective::reducer()}; }
};

}  // namespace warpshmem
