// Waits and tests on words in the caller's own memory.
#pragma once

#include "../primitives/memory.h"
#include "wait_timer.h"

namespace warpshmem {

struct WaitCondition {
  /// What ends a wait, and what the call gives.
  enum class Goal : uint8_t {
    value,  ///< the one word holds; gives the value seen
    all,    ///< every word holds; gives 1, or 0 for a test that fails
    any,    ///< one holds; gives its index, or kNoIndex
    some,   ///< at least one holds; fills `indices` and gives their number
  };
  static constexpr uint64_t kNoIndex = ~uint64_t{0};

  const void* words;
  size_t count;
  const int* excluded;   ///< null, or nonzero for each word to leave out
  const void* operands;  ///< one for each word, or null to use `operand` for all
  uint64_t operand;
  size_t* indices;
  int comparison;
  uint8_t width;
  bool is_signed;
  bool blocks;
  Goal goal;

  [[nodiscard]] WARPSHMEM_INLINE bool is_valid() const {
    return comparison >= NVSHMEM_CMP_EQ && comparison <= NVSHMEM_CMP_GE;
  }

  [[nodiscard]] WARPSHMEM_INLINE bool includes(size_t i) const {
    return excluded == nullptr || excluded[i] == 0;
  }

  /// Pairs with the release of a put-with-signal, or with the writer's fence or quiet.
  [[nodiscard]] WARPSHMEM_INLINE uint64_t read(size_t i) const {
    return load_acquire(word(i), width);
  }

  [[nodiscard]] WARPSHMEM_INLINE const void* word(size_t i) const {
    return static_cast<const char*>(words) + i * width;
  }

  [[nodiscard]] WARPSHMEM_INLINE uint64_t wanted(size_t i) const {
    return operands == nullptr
               ? operand
               : PlainAccess::load(static_cast<const char*>(operands) + i * width, width);
  }

  [[nodiscard]] WARPSHMEM_INLINE StuckWait stuck_at(size_t i, uint64_t seen,
                                                    size_t alternatives) const {
    return {word(i), wanted(i), seen, alternatives, static_cast<uint8_t>(comparison),
            width,   is_signed};
  }

  [[nodiscard]] WARPSHMEM_INLINE bool accepts(size_t i, uint64_t seen) const {
    // With the sign bit flipped, signed words compare as unsigned ones.
    const uint64_t flip = is_signed ? uint64_t{1} << (8 * width - 1) : 0;
    const uint64_t a = seen ^ flip;
    const uint64_t b = wanted(i) ^ flip;
    switch (comparison) {
      case NVSHMEM_CMP_EQ:
        return a == b;
      case NVSHMEM_CMP_NE:
        return a != b;
      case NVSHMEM_CMP_GT:
        return a > b;
      case NVSHMEM_CMP_LE:
        return a <= b;
      case NVSHMEM_CMP_LT:
        return a < b;
      default:
        return a >= b;
    }
  }
};

template <class T>
WARPSHMEM_INLINE WaitCondition condition_on(bool blocks, WaitCondition::Goal goal, const T* words,
                                            int comparison, T operand, size_t count = 1,
                                            const int* excluded = nullptr,
                                            size_t* indices = nullptr) {
  constexpr bool kSigned = static_cast<T>(-1) < T{1};
  return {words,     count,   excluded, nullptr, to_bits(operand), indices, comparison,
          sizeof(T), kSigned, blocks,   goal};
}

template <class T>
WARPSHMEM_INLINE WaitCondition condition_on(bool blocks, WaitCondition::Goal goal, const T* words,
                                            int comparison, const T* operands, size_t count,
                                            const int* excluded, size_t* indices = nullptr) {
  WaitCondition condition =
      condition_on(blocks, goal, words, comparison, T{}, count, excluded, indices);
  condition.operands = operands;
  return condition;
}

/// That a counter which wraps has reached `count`, from less than 2^62 away. Of signed and unsigned
/// numbers, it compares as those whose own wrap is the further from `count`.
WARPSHMEM_INLINE WaitCondition counter_reaches(const uint64_t* counter, uint64_t count) {
  WaitCondition condition =
      condition_on(true, WaitCondition::Goal::value, counter, NVSHMEM_CMP_GE, count);
  condition.is_signed = (count + (uint64_t{1} << 62)) >> 63 == 0;
  return condition;
}

/// Waits for the words one after the other, so that each need hold only at some time.
template <class Read>
WARPSHMEM_INLINE uint64_t wait_for_all(const WaitCondition& condition, const DeviceState& state,
                                       Read read) {
  uint64_t seen = 0;
  for (size_t i = 0; i < condition.count; ++i) {
    if (!condition.includes(i)) continue;
    WaitTimer timer(state);
    seen = read(i, false);
    if (!condition.blocks && !condition.accepts(i, seen)) return 0;
    spin_until(
        state.abort_flag, [&] { return condition.accepts(i, seen); },
        [&](Backoff& backoff) {
          timer.note(condition.word(i), [&] { return condition.stuck_at(i, seen, 1); });
          backoff.pause();
          seen = read(i, true);
        });
  }
  return condition.goal == WaitCondition::Goal::value ? seen : 1;
}

template <class Read>
WARPSHMEM_INLINE uint64_t wait_for_any(const WaitCondition& condition, const DeviceState& state,
                                       Read read) {
  const bool wants_one = condition.goal == WaitCondition::Goal::any;
  // A search that always began at 0 would starve the later words.
  const auto starts = static_cast<uint32_t>(smaller<size_t>(condition.count, 0xffffffff));
  const size_t start = wants_one ? uint64_t{arbitrary_number()} * starts >> 32 : 0;
  uint64_t result = 0;
  const auto scan = [&] {
    size_t found = 0;
    bool is_empty = true;
    for (size_t step = 0; step < condition.count; ++step) {
      const size_t i =
          start + step < condition.count ? start + step : start + step - condition.count;
      if (!condition.includes(i)) continue;
      const bool holds = condition.accepts(i, read(i, is_empty));
      is_empty = false;
      if (holds && wants_one) {
        result = i;
        return true;
      }
      if (holds) condition.indices[found++] = i;
    }
    result = wants_one ? WaitCondition::kNoIndex : found;
    return found != 0 || is_empty || !condition.blocks;
  };
  WaitTimer timer(state);
  spin_until(state.abort_flag, scan, [&](Backoff& backoff) {
    timer.note(condition.words,
               [&] { return condition.stuck_at(0, read(0, false), condition.count); });
    backoff.pause();
  });
  return result;
}

/// `read(i, reloads)` gives word i. A reader that works on a copy of the words takes a new one when
/// `reloads` is set.
template <class Read>
WARPSHMEM_INLINE uint64_t evaluate(const WaitCondition& condition, const DeviceState& state,
                                   Read read) {
  const bool wants_all =
      condition.goal == WaitCondition::Goal::value || condition.goal == WaitCondition::Goal::all;
  return wants_all ? wait_for_all(condition, state, read) : wait_for_any(condition, state, read);
}

}  // namespace warpshmem
