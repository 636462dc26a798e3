// An SM reaches its full rate only with many 16-byte loads in flight, so each thread loads a batch
// of vectors before it stores any.
#pragma once

#include "primitives/memory.h"

namespace warpshmem {

/// The loads that a thread of `Group` keeps in flight. Eight take 32 registers, which leaves a
/// block of 1024 threads room to launch. Tuned with the block put cases of warpshmem-perf on an
/// H100.
constexpr unsigned kFullDepth = 8;
template <class Group>
constexpr unsigned kLoadsInFlight = kFullDepth;

/// The same threads, inside a loop that needs many registers of its own.
template <class Group, unsigned Loads = 4>
struct Frugal : Group {};
template <class Group, unsigned Loads>
constexpr unsigned kLoadsInFlight<Frugal<Group, Loads>> = Loads;

/// The places among which a group deals out a buffer. A last, partial warp sits out; a group
/// smaller than a warp plays all its lanes in turn.
template <class Group>
WARPSHMEM_INLINE unsigned workers_of(const Group& group) {
  return larger(Group::kLanes, group.size() / Group::kLanes * Group::kLanes);
}

/// Up to `Depth` vectors of one thread. A warp takes one stretch of a buffer and interleaves its
/// threads there, so that accesses coalesce, and a batch's addresses are one register plus
/// constants.
template <class Group, unsigned Depth>
class Batch {
  static_assert(Depth > 0);

 public:
  /// Deals out a buffer of whole vectors. Calls `visit(offset, left)` for each batch of this
  /// thread, with its first vector's offset and the bytes from there to the end, or at least a
  /// batch's reach.
  template <class Visit>
  static WARPSHMEM_INLINE void for_each(const Group& group, size_t bytes, Visit visit) {
    constexpr unsigned kLanes = Group::kLanes;
    const unsigned workers = workers_of(group);
    WARPSHMEM_NO_UNROLL
    for (unsigned worker = group.rank(); worker < workers; worker += group.size()) {
      const unsigned start = worker / kLanes * kReach + worker % kLanes * kVector;
      WARPSHMEM_NO_UNROLL
      for (size_t offset = start; offset < bytes; offset += size_t{workers * Depth * kVector}) {
        visit(offset, static_cast<unsigned>(smaller<size_t>(bytes - offset, kReach)));
      }
    }
  }

  /// Loads the batch through `Source`, which is PlainAccess or PeerAccess. A `width` of 8 loads
  /// only the low half of each vector.
  template <class Source>
  WARPSHMEM_INLINE Batch(Source /*access*/, const char* from, unsigned left,
                         unsigned width = sizeof(Vector))
      : left_(left) {
    from = opaque(from);
    WARPSHMEM_UNROLL
    for (unsigned k = 0; k < Depth; ++k) {
      if (k * kPitch >= left_) continue;
      const char* const address = from + size_t{k} * kPitch;
      vectors_[k] = width == kVector ? Source::load(address) : Vector{Source::load(address, 8), 0};
    }
  }

  template <class Operation>
  WARPSHMEM_INLINE void merge(const Batch& other, Operation operation) {
    WARPSHMEM_UNROLL
    for (unsigned k = 0; k < Depth; ++k) vectors_[k] = operation(vectors_[k], other.vectors_[k]);
  }

  WARPSHMEM_INLINE void store(char* to) const {
    to = opaque(to);
    WARPSHMEM_UNROLL
    for (unsigned k = 0; k < Depth; ++k) {
      if (k * kPitch < left_) PlainAccess::store(to + size_t{k} * kPitch, vectors_[k]);
    }
  }

 private:
  static constexpr unsigned kVector = sizeof(Vector);
  static constexpr unsigned kPitch = Group::kLanes * kVector;
  static constexpr unsigned kReach = Depth * kPitch;

  Vector vectors_[Depth] = {};
  unsigned left_;
};

}  // namespace warpshmem
