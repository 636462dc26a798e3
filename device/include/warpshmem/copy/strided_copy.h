// Strided copies by a group of threads, between addresses that it can load from and store to.
#pragma once

#include "../operations/strided.h"
#include "batch.h"

namespace warpshmem {

/// A thread's share of a strided copy: one `part` of every `step`-th element from `first` on.
class StridedRun {
 public:
  WARPSHMEM_INLINE StridedRun(const StridedWords& words, unsigned part, unsigned first,
                              unsigned step)
      : to_(words.to(first, part)),
        from_(words.from(first, part)),
        to_step_(words.to_pitch() * step),
        from_step_(words.from_pitch() * step),
        width_(words.width()) {}

  /// Moves the next words, up to `Most`, with all their loads in flight together. There is one at
  /// least, and `has(k)` tells whether there is one at k.
  template <unsigned Most, class Has, class Load, class Store>
  WARPSHMEM_INLINE void move(Has has, Load load_word, Store store_word) {
    uint64_t bits[Most] = {};
    WARPSHMEM_UNROLL
    for (unsigned k = 0; k < Most; ++k) {
      if (k != 0 && !has(k)) break;
      bits[k] = load_word(from_, width_);
      from_ = opaque(from_ + from_step_);
    }
    WARPSHMEM_UNROLL
    for (unsigned k = 0; k < Most; ++k) {
      if (k != 0 && !has(k)) break;
      store_word(to_, bits[k], width_);
      to_ = opaque(to_ + to_step_);
    }
  }

 private:
  char* to_;
  const char* from_;
  ptrdiff_t to_step_;
  ptrdiff_t from_step_;
  unsigned width_;
};

/// With `IsDeep`, a long run keeps as many bytes in flight as a contiguous copy does, which pays
/// where each load goes to a peer. It does not synchronise the group.
template <bool IsDeep, class Group, class Load, class Store>
WARPSHMEM_INLINE void copy_strided(const Group& group, const StridedWords& words, Load load_word,
                                   Store store_word) {
  constexpr unsigned kMany = 2 * (kLoadsInFlight<Group> - 2 * kLoadsGivenUp);
  constexpr unsigned kFew = IsDeep ? 8 : 4;
  // Neighbouring threads take the parts of one element.
  const unsigned step = larger(group.size() / words.parts(), 1U);
  WARPSHMEM_NO_UNROLL
  for (unsigned worker = group.rank(); worker < step * words.parts(); worker += group.size()) {
    const unsigned first = worker / words.parts();
    StridedRun run(words, worker % words.parts(), first, step);
    auto left = static_cast<ptrdiff_t>(words.elements() - first);
    WARPSHMEM_NO_UNROLL
    for (; IsDeep && left > (kMany - 1) * step; left -= kMany * step) {
      run.move<kMany>([](unsigned /*k*/) { return true; }, load_word, store_word);
    }
    WARPSHMEM_NO_UNROLL
    for (auto rest = static_cast<int>(left); rest > 0; rest -= static_cast<int>(kFew * step)) {
      run.move<kFew>([&](unsigned k) { return k * step < static_cast<unsigned>(rest); }, load_word,
                     store_word);
    }
  }
}

}  // namespace warpshmem
