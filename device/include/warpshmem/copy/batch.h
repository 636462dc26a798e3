// An SM reaches its full rate only with many 16-byte loads in flight, so each thread loads a batch
// of vectors before it stores any.
#pragma once

#include "../primitives/memory.h"

namespace warpshmem {

/// The loads that a thread of `Group` keeps in flight. Eight take 32 registers, which leaves a
/// block of 1024 threads room to launch. Tuned with warpshmem-perf's block puts on an H100.
constexpr unsigned kFullDepth = 8;
template <class Group>
constexpr unsigned kLoadsInFlight = kFullDepth;

/// The same threads, inside a loop that needs many registers of its own.
template <class Group, unsigned Loads = 4>
struct FewLoads : Group {};
template <class Group, unsigned Loads>
constexpr unsigned kLoadsInFlight<FewLoads<Group, Loads>> = Loads;

/// Up to `Depth` vectors of one thread. A warp takes one stretch of a buffer and interleaves its
/// threads there, so that accesses coalesce, and a batch's addresses are one register plus
/// constants. A larger `Width`, which must divide the group's size, has that many threads do so.
template <class Group, unsigned Depth, unsigned Width = Group::kLanes>
class Batch {
  static_assert(Depth > 0);

 public:
  /// Deals out a buffer of whole vectors. For each batch of this thread it calls `visit(step,
  /// left)`, with the bytes since the batch before or the start, and the bytes from there to the
  /// end, or at least a batch's reach. Callers that step their own pointers need no offset.
  ///
  /// A last, partial warp sits out. A group smaller than a warp plays all its lanes in turn.
  template <class Visit>
  static WARPSHMEM_INLINE void walk(const Group& group, size_t bytes, Visit visit) {
    const unsigned workers = larger(kLanes, group.size() / kLanes * kLanes);
    const unsigned rank = group.rank();
    if (rank >= workers) return;
    unsigned step = rank / kLanes * kReach + rank % kLanes * kVector;
    // One register holds the step of a whole warp, or else the turns of a smaller group.
    unsigned pace = kTakesTurns && group.size() < kLanes ? first_turn(rank, group.size())
                                                         : workers * Depth * kVector;
    WARPSHMEM_NO_UNROLL
    for (auto left = static_cast<ptrdiff_t>(bytes) - step; left > 0; left -= step) {
      visit(step, static_cast<unsigned>(smaller<ptrdiff_t>(left, kReach)));
      step = pace;
      if (kTakesTurns && pace % 2 == 1) step = next_turn(pace);
    }
  }

  /// The same for `visit(offset, left)`, with the offset of the batch's first vector.
  template <class Visit>
  static WARPSHMEM_INLINE void for_each(const Group& group, size_t bytes, Visit visit) {
    size_t offset = 0;
    walk(group, bytes, [&](unsigned step, unsigned left) { visit(offset += step, left); });
  }

  Batch() = default;

  /// Loads the batch through `Source`, which is PlainAccess or PeerAccess. A `width` of 8 loads
  /// only the low half of each vector.
  template <class Source>
  WARPSHMEM_INLINE Batch(Source /*access*/, const char* from, unsigned left,
                         unsigned width = sizeof(Vector))
      : left_(left) {
    from = opaque(from);
    WARPSHMEM_UNROLL
    for (unsigned k = 0; k < Depth; ++k) {
      if (!holds(k)) continue;
      const char* const address = from + size_t{k} * kPitch;
      vectors_[k] = width == kVector ? Source::load(address) : Vector{Source::load(address, 8), 0};
    }
  }

  WARPSHMEM_INLINE Vector& operator[](unsigned k) { return vectors_[k]; }

  /// Stores `operation(ours, other's)` for each vector. ptxas can move no load past the first
  /// store, while otherwise it may save registers by waiting for each load before the next.
  template <class Operation>
  WARPSHMEM_INLINE void store_merged(char* to, const Batch& other, Operation operation) const {
    WARPSHMEM_UNROLL
    for (unsigned k = 0; k < Depth; ++k) {
      if (!holds(k)) continue;
      PlainAccess::store(to + size_t{k} * kPitch, operation(vectors_[k], other.vectors_[k]));
    }
  }

  WARPSHMEM_INLINE void store(char* to) const {
    to = opaque(to);
    WARPSHMEM_UNROLL
    for (unsigned k = 0; k < Depth; ++k) {
      if (holds(k)) PlainAccess::store(to + size_t{k} * kPitch, vectors_[k]);
    }
  }

 private:
  static constexpr unsigned kLanes = Width;
  static constexpr bool kTakesTurns = kLanes > 1 && kLanes == Group::kLanes;
  static constexpr unsigned kVector = sizeof(Vector);
  static constexpr unsigned kPitch = kLanes * kVector;
  static constexpr unsigned kReach = Depth * kPitch;

  /// Whether the batch has vector `k`. An LLVM that sees how these tests imply each other makes a
  /// chain of branches of them, and the copy loop takes twice the instructions.
  [[nodiscard]] WARPSHMEM_INLINE bool holds(unsigned k) const {
#ifdef __clang__
    if (k != 0) return k * kPitch < no_hoist(left_);
#endif
    return k * kPitch < left_;
  }

  // The bytes of `turns` are a 1, the group's size, the thread's first lane and its present one.
  static WARPSHMEM_INLINE unsigned first_turn(unsigned rank, unsigned size) {
    return 1 | size << 8 | rank << 16 | rank << 24;
  }
  /// Gives the step to the thread's next lane, which after its last is its first in the next batch.
  static WARPSHMEM_INLINE unsigned next_turn(unsigned& turns) {
    const unsigned lane = turns >> 24;
    const unsigned later = lane + (turns >> 8 & 0xff);
    const unsigned next = later < kLanes ? later : turns >> 16 & 0xff;
    turns = (turns & 0xffffff) | next << 24;
    return (next - lane) * kVector + (later < kLanes ? 0 : kReach);
  }

  Vector vectors_[Depth] = {};
  unsigned left_ = 0;
};

}  // namespace warpshmem
