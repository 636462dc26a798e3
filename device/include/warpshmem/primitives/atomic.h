// Read-modify-write operations on memory that the caller can address, at system scope.
#pragma once

#include "float16.h"
#include "memory.h"

namespace warpshmem {

enum class AtomicOp : uint8_t {
  read,
  swap,
  compare_swap,
  add,
  add_float,
  bit_and,
  bit_or,
  bit_xor
};

/// Integer operations have a width of 4 or 8; add_float also 2.
struct Atomic {
  void* address;
  uint64_t operand;
  uint64_t expected;  ///< of compare_swap
  AtomicOp op;
  uint8_t width;
  bool fetches;
  /// It lands after the puts on its channel that the caller has made, or has synchronised with.
  bool follows_puts = false;

  [[nodiscard]] WARPSHMEM_INLINE Atomic after_puts() const {
    Atomic ordered = *this;
    ordered.follows_puts = true;
    return ordered;
  }

  [[nodiscard]] WARPSHMEM_INLINE bool is_set() const { return op == AtomicOp::swap && !fetches; }

  /// Whether a plain load or store does it, which any link can carry.
  [[nodiscard]] WARPSHMEM_INLINE bool is_plain() const { return op == AtomicOp::read || is_set(); }
};

template <class T>
WARPSHMEM_INLINE Atomic fetching(AtomicOp op, const T* address, T operand, T expected = {}) {
  return {const_cast<T*>(address), to_bits(operand), to_bits(expected), op, sizeof(T), true};
}

template <class T>
WARPSHMEM_INLINE Atomic updating(AtomicOp op, T* address, T operand) {
  return {address, to_bits(operand), 0, op, sizeof(T), false};
}

WARPSHMEM_INLINE uint64_t add_floats(uint64_t a, uint64_t b, unsigned width) {
  if (width == 2) return Half::narrow(from_bits<Half>(a).widen() + from_bits<Half>(b).widen()).bits;
  if (width == 4) return to_bits(from_bits<float>(a) + from_bits<float>(b));
  return to_bits(from_bits<double>(a) + from_bits<double>(b));
}

#ifdef __CUDA_ARCH__

#define WARPSHMEM_PTX_FETCH(instruction, Register, constraint)                   \
  {                                                                              \
    Register before;                                                             \
    asm volatile("atom.relaxed.sys.global." instruction " %0, [%1], %2;"         \
                 : "=" constraint(before)                                        \
                 : "l"(address), constraint(from_bits<Register>(atomic.operand)) \
                 : "memory");                                                    \
    return to_bits(before);                                                      \
  }
// `red` does not wait for an answer.
#define WARPSHMEM_PTX_UPDATE(instruction, Register, constraint)                     \
  {                                                                                 \
    if (atomic.fetches) WARPSHMEM_PTX_FETCH(instruction, Register, constraint)      \
    asm volatile("red.relaxed.sys.global." instruction " [%0], %1;" ::"l"(address), \
                 constraint(from_bits<Register>(atomic.operand))                    \
                 : "memory");                                                       \
    return 0;                                                                       \
  }
#define WARPSHMEM_PTX_INTEGER(FORM, instruction)               \
  if (atomic.width == 4) FORM(instruction "32", uint32_t, "r") \
  FORM(instruction "64", uint64_t, "l")

/// Applies `atomic` to `address`, and gives the value before if it fetches.
WARPSHMEM_INLINE uint64_t read_modify_write(const Atomic& atomic, void* address) {
  switch (atomic.op) {
    case AtomicOp::swap:
      WARPSHMEM_PTX_INTEGER(WARPSHMEM_PTX_FETCH, "exch.b");
    case AtomicOp::add:
      WARPSHMEM_PTX_INTEGER(WARPSHMEM_PTX_UPDATE, "add.u");
    case AtomicOp::bit_and:
      WARPSHMEM_PTX_INTEGER(WARPSHMEM_PTX_UPDATE, "and.b");
    case AtomicOp::bit_or:
      WARPSHMEM_PTX_INTEGER(WARPSHMEM_PTX_UPDATE, "or.b");
    case AtomicOp::bit_xor:
      WARPSHMEM_PTX_INTEGER(WARPSHMEM_PTX_UPDATE, "xor.b");
    case AtomicOp::add_float:
      if (atomic.width == 2) WARPSHMEM_PTX_UPDATE("add.noftz.f16", uint16_t, "h")
      if (atomic.width == 4) WARPSHMEM_PTX_UPDATE("add.f32", float, "f")
      WARPSHMEM_PTX_UPDATE("add.f64", double, "d");
    case AtomicOp::compare_swap:
      if (atomic.width == 4) {
        return atomicCAS_system(static_cast<unsigned*>(address),
                                from_bits<unsigned>(atomic.expected),
                                from_bits<unsigned>(atomic.operand));
      }
      return atomicCAS_system(static_cast<unsigned long long*>(address), atomic.expected,
                              atomic.operand);
    default:
      return load_relaxed(address, atomic.width);
  }
}

#undef WARPSHMEM_PTX_FETCH
#undef WARPSHMEM_PTX_UPDATE
#undef WARPSHMEM_PTX_INTEGER

#else

// Acquire and release stand in for the fences around a relaxed GPU atomic (see store_after_fence).
template <class Word>
Word read_modify_write_as(const Atomic& atomic, Word* word) {
  const auto operand = static_cast<Word>(atomic.operand);
  const auto compare_exchange = [word](Word& expected, Word value) {
    return __atomic_compare_exchange_n(word, &expected, value, false, __ATOMIC_ACQ_REL,
                                       __ATOMIC_ACQUIRE);
  };
  auto before = static_cast<Word>(atomic.expected);
  switch (atomic.op) {
    case AtomicOp::swap:
      return __atomic_exchange_n(word, operand, __ATOMIC_ACQ_REL);
    case AtomicOp::add:
      return __atomic_fetch_add(word, operand, __ATOMIC_ACQ_REL);
    case AtomicOp::bit_and:
      return __atomic_fetch_and(word, operand, __ATOMIC_ACQ_REL);
    case AtomicOp::bit_or:
      return __atomic_fetch_or(word, operand, __ATOMIC_ACQ_REL);
    case AtomicOp::bit_xor:
      return __atomic_fetch_xor(word, operand, __ATOMIC_ACQ_REL);
    case AtomicOp::add_float:
      while (
          !compare_exchange(before, static_cast<Word>(add_floats(before, operand, sizeof(Word))))) {
      }
      return before;
    case AtomicOp::compare_swap:
      compare_exchange(before, operand);
      return before;
    default:
      return __atomic_load_n(word, __ATOMIC_ACQUIRE);
  }
}

inline uint64_t read_modify_write(const Atomic& atomic, void* address) {
  if (atomic.width == 2) return read_modify_write_as(atomic, static_cast<uint16_t*>(address));
  if (atomic.width == 4) return read_modify_write_as(atomic, static_cast<uint32_t*>(address));
  return read_modify_write_as(atomic, static_cast<uint64_t*>(address));
}

#endif

}  // namespace warpshmem
