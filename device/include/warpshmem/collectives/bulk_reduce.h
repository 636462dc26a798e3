// The work of large reductions, between two syncs of the team. Each element is computed by one
// member, in rank order, so the result is the same on all members and in every run.
#pragma once

#include "bulk_moves.h"

namespace warpshmem {

/// A reduction holds two batches. A block's arguments are uniform, which leaves it room for them.
template <class Group>
constexpr unsigned kReduceLoadsGivenUp = WARPSHMEM_SPARES_REGISTERS ? 1 : kLoadsGivenUp;
#ifdef __CUDA_ARCH__
template <>
inline constexpr unsigned kReduceLoadsGivenUp<Block> = kLoadsGivenUp;
#endif

/// One member's part of a reduction: combine `bytes` at the symmetric address `from` over all
/// members, into `to` on the caller alone or on everyone.
struct ReduceTask {
  char* to;
  const char* from;
  size_t bytes;
  Reduction reduction;
  bool to_everyone;
};

/// The aligned part of a reduction, by direct loads and stores. They are plain ones, ordered by the
/// acquire of the sync before and the release of the sync after.
template <class Member>
WARPSHMEM_INLINE void reduce_vectors(const Member& member, const ReduceTask& task, Span span) {
  using Vectors = MemberBatch<Member, kReduceLoadsGivenUp<typename Member::GroupType>>;
  Vectors::for_each(member.group, span.bytes, [&](size_t offset, unsigned left) {
    const char* const from = task.from + span.offset + offset;
    Vectors total(PlainAccess{}, from + member.distance_to(0), left);
    // A term is loaded one turn before it is added. Within one turn, ptxas would save registers by
    // adding each vector before it loads the next.
    Vectors term(PlainAccess{}, from, 0);
    WARPSHMEM_NO_UNROLL
    for (unsigned rank = no_hoist(1U);; ++rank) {
      if (rank > 1) total.merge(term, task.reduction);
      if (rank == member.size()) break;
      term = Vectors(PlainAccess{}, from + member.distance_to(rank), left);
    }
    WARPSHMEM_NO_UNROLL
    for (unsigned place = task.to_everyone ? 1 : member.size(); place <= member.size(); ++place) {
      total.store(task.to + span.offset + offset + member.distance_to(member.rank_after(place)));
    }
  });
}

/// The same at any alignment, a vector at a time.
template <class Member>
WARPSHMEM_INLINE void reduce_unaligned(const Member& member, const ReduceTask& task, Span span) {
  const size_t end = span.offset + span.bytes;
  WARPSHMEM_NO_UNROLL
  for (size_t offset = span.offset + member.group.rank() * sizeof(Vector); offset < end;
       offset += member.group.size() * sizeof(Vector)) {
    const unsigned length = vector_bytes(offset, end);
    Vector total = {};
    WARPSHMEM_NO_UNROLL
    for (unsigned rank = 0; rank < member.size(); ++rank) {
      const Vector term = load_partial(task.from + offset + member.distance_to(rank), length);
      total = rank == 0 ? term : task.reduction(total, term);
    }
    WARPSHMEM_NO_UNROLL
    for (unsigned place = task.to_everyone ? 1 : member.size(); place <= member.size(); ++place) {
      store_partial(task.to + offset + member.distance_to(member.rank_after(place)), total, length);
    }
  }
}

template <class Member>
WARPSHMEM_INLINE void reduce_mapped(const Member& member, const ReduceTask& task, size_t width) {
  size_t head = smaller((0 - address_bits(task.to)) % sizeof(Vector), task.bytes);
  const bool aligns =
      (address_bits(task.from) + head) % sizeof(Vector) == 0 && (head & (width - 1)) == 0;
  if (!aligns) head = task.bytes;
  const size_t body = (task.bytes - head) / sizeof(Vector) * sizeof(Vector);
  WARPSHMEM_NO_UNROLL
  for (unsigned edge = 0; edge < 2; ++edge) {
    reduce_unaligned(member, task,
                     edge == 0 ? Span{0, head} : Span{head + body, task.bytes - head - body});
  }
  reduce_vectors(member, task, {head, body});  // last, when the edges need no more registers
}

/// Over any transport: the staging buffer holds a running total of one piece, then that piece from
/// as many members as fit, fetched at once.
template <class Member>
WARPSHMEM_INLINE void reduce_staged(const Member& member, ReduceTask task) {
  constexpr unsigned kLoads = kStagedLoads - kReduceLoadsGivenUp<typename Member::GroupType>;
  char* const total = member.team.stage;
  WARPSHMEM_NO_UNROLL
  while (task.bytes != 0) {
    const auto length = static_cast<unsigned>(smaller<size_t>(task.bytes, kStageBytes / 8));
    const auto piece = [&] {
      return static_cast<unsigned>(round_up(no_hoist(length), sizeof(Vector)));
    };
    WARPSHMEM_NO_UNROLL
    for (unsigned rank = 0, used = 0; rank < member.size(); ++rank) {
      get_from<kLoads>(member, member.pe(rank), total + used, task.from, length);
      used += piece();
      if (used + piece() <= kStageBytes && rank + 1 < member.size()) continue;
      drain_group(member);
      member.reload_shape();
      for_each_vector(member.group, length, [&](unsigned offset) {
        Vector value = PlainAccess::load(total + offset);
        WARPSHMEM_NO_UNROLL
        for (unsigned term = piece(); term < used; term += piece()) {
          value = task.reduction(value, PlainAccess::load(total + term + offset));
        }
        PlainAccess::store(total + offset, value);
      });
      member.group.sync();
      used = piece();
    }
    WARPSHMEM_NO_UNROLL
    for (unsigned place = task.to_everyone ? 1 : member.size(); place <= member.size(); ++place) {
      put_to<kLoads, true>(member, member.pe(member.rank_after(place)), task.to, total, length);
    }
    drain_group(member);
    member.reload_shape();
    task.to = opaque(task.to + length);
    task.from = opaque(task.from + length);
    task.bytes -= length;
  }
}

/// A reduce gives each member one slice to compute for all. A reduce-scatter in place leaves its
/// result in our own slice, since peers are reading the first (see close_bulk).
template <class Member>
WARPSHMEM_INLINE void reduce_bulk(const Member& member, const Collective& call, Share share) {
  const Span whole = {0, call.bytes()};
  const Span span = share.of(call.scatters() ? whole : whole.part(member.rank(), member.size()));
  const size_t own_slice = call.scatters() ? member.rank() * whole.bytes : 0;
  const ReduceTask task = {call.to() + (call.to() == call.from() ? own_slice : 0) + span.offset,
                           call.from() + own_slice + span.offset, span.bytes, call.reduction,
                           !call.scatters()};
  if (member.shape.all_mapped) {
    reduce_mapped(member, task, call.extent.width);
  } else {
    reduce_staged(member, task);
  }
}

}  // namespace warpshmem
