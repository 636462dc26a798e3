// The data movement of large broadcasts, fcollects and alltoalls. It runs between two syncs of the
// team, and waits for no peer, so any number of blocks can share it.
#pragma once

#include "../copy/batch.h"
#include "../copy/partial.h"
#include "call.h"
#include "sync.h"

namespace warpshmem {

/// A run of bytes within a buffer.
struct Span {
  size_t offset;
  size_t bytes;

  /// One of `parts` nearly equal parts. They end at multiples of 128 bytes: no element is cut, and
  /// two parts of an aligned buffer share no cache line.
  [[nodiscard]] WARPSHMEM_INLINE Span part(unsigned index, unsigned parts) const {
    if (parts == 1) return *this;
    // Rounded up so that 32 bits hold the division, which is far cheaper on a GPU.
    const unsigned shift = bytes >> 38 == 0 ? 7 : 32;
    const size_t length = size_t{static_cast<uint32_t>((bytes - 1) >> shift) / parts + 1} << shift;
    const size_t start = smaller(length * index, bytes);
    return {offset + start, smaller(length, bytes - start)};
  }
};

/// Which of the groups that share a collective's work this one is. Teams that are not all mapped
/// need their one staging buffer, and so take a single group.
struct Share {
  unsigned index = 0;
  unsigned count = 1;

  [[nodiscard]] WARPSHMEM_INLINE Span of(Span whole) const { return whole.part(index, count); }
};

template <class Member, unsigned GivenUp = kLoadsGivenUp, class Group = typename Member::GroupType>
using MemberBatch = Batch<Group, kLoadsInFlight<FewLoads<Group>> - GivenUp>;

/// Loops through the staging buffer are paced by a network, and need the registers for their state.
constexpr unsigned kStagedLoads = 2;

template <unsigned Loads = 4, bool FromHeap = false, class Member>
WARPSHMEM_INLINE void put_to(const Member& member, int pe, char* to, const char* from,
                             size_t bytes) {
  from = no_hoist(from);
  const auto routes = member.routes.here();
  if (FromHeap) assume(routes.state().is_symmetric(from));
  routes.data({pe}).put(FewLoads<typename Member::GroupType, Loads>{member.group}, no_hoist(to),
                        from, bytes, Completion::at_quiet);
  if (Loads <= kStagedLoads) member.reload_shape();
}

template <unsigned Loads = 4, class Member>
WARPSHMEM_INLINE void get_from(const Member& member, int pe, char* to, const char* from,
                               size_t bytes) {
  to = no_hoist(to);
  const auto routes = member.routes.here();
  assume(routes.state().is_symmetric(to));
  routes.data({pe}).get(FewLoads<typename Member::GroupType, Loads>{member.group}, to,
                        no_hoist(from), bytes, Completion::at_quiet);
  if (Loads <= kStagedLoads) member.reload_shape();
}

/// Copies within our own memory. It serves rare paths, so it is short code rather than fast.
template <class Group>
WARPSHMEM_INLINE void copy_locally(const Group& group, char* to, const char* from, size_t bytes) {
  WARPSHMEM_NO_UNROLL
  for (size_t offset = group.rank() * sizeof(Vector); offset < bytes;
       offset += group.size() * sizeof(Vector)) {
    const unsigned length = vector_bytes(offset, bytes);
    store_partial(to + offset, load_partial(from + offset, length), length);
  }
}

/// Copies local data to the symmetric address `to` on every member. Where they are all mapped, each
/// vector is loaded once.
template <bool FromHeap, class Member>
WARPSHMEM_INLINE void multicast_store(const Member& member, char* to, const char* from,
                                      size_t bytes) {
  using Vectors = MemberBatch<Member>;
  const auto receivers = [&] { return member.size() - (to == from ? 1 : 0); };  // we come last
  size_t done = 0;
  if (member.shape.all_mapped && (address_bits(to) | address_bits(from)) % sizeof(Vector) == 0) {
    done = bytes / sizeof(Vector) * sizeof(Vector);
    Vectors::for_each(member.group, done, [&](size_t offset, unsigned left) {
      const Vectors batch(PlainAccess{}, from + offset, left);
      WARPSHMEM_NO_UNROLL
      for (unsigned place = 1; place <= receivers(); ++place) {
        batch.store(to + offset + member.distance_to(member.rank_after(place)));
      }
    });
  }
  if (done == bytes) return;
  to = opaque(to + done);
  from = opaque(from + done);
  bytes -= done;
  WARPSHMEM_NO_UNROLL
  for (unsigned place = 1; place <= receivers(); ++place) {
    put_to<kStagedLoads, FromHeap>(member, member.pe(member.rank_after(place)), to, from, bytes);
  }
}

/// Each member fetches one slice from the root and stores it to every member, so that the root's
/// link carries the data about twice however large the team is.
template <class Member>
WARPSHMEM_INLINE void broadcast_bulk(const Member& member, const Collective& call, Share share) {
  const Span slice = share.of(Span{0, call.bytes()}.part(member.rank(), member.size()));
  char* const own = call.to() + slice.offset;
  get_from(member, member.pe(static_cast<unsigned>(call.root)), own, call.from() + slice.offset,
           slice.bytes);
  drain_group(member);
  member.reload_shape();
  multicast_store<true>(member, own, own, slice.bytes);
}

/// Swaps `bytes` of ours with as many on the member `rank`.
template <class Member>
WARPSHMEM_INLINE void swap_with(const Member& member, unsigned rank, char* ours, char* theirs,
                                size_t bytes) {
  if (member.shape.all_mapped) {
    theirs += member.distance_to(rank);
    WARPSHMEM_NO_UNROLL
    for (size_t offset = member.group.rank() * sizeof(Vector); offset < bytes;
         offset += member.group.size() * sizeof(Vector)) {
      const unsigned length = vector_bytes(offset, bytes);
      const Vector incoming = load_partial(theirs + offset, length);
      store_partial(theirs + offset, load_partial(ours + offset, length), length);
      store_partial(ours + offset, incoming, length);
    }
    return;
  }
  const int pe = member.pe(rank);
  WARPSHMEM_NO_UNROLL
  while (bytes != 0) {
    const auto length = static_cast<unsigned>(smaller<size_t>(bytes, kStageBytes));
    get_from<kStagedLoads>(member, pe, member.team.stage, theirs, length);
    drain_group(member);
    put_to<kStagedLoads, true>(member, pe, theirs, ours, length);
    drain_group(member);
    copy_locally(member.group, ours, member.team.stage, length);
    member.group.sync();
    ours = opaque(ours + length);
    theirs = opaque(theirs + length);
    bytes -= length;
  }
}

/// In place, each pair of members swaps its two slices, and each of the pair does half.
template <class Member>
WARPSHMEM_INLINE void alltoall_bulk(const Member& member, const Collective& call, Share share) {
  WARPSHMEM_NO_UNROLL
  for (unsigned place = 1; place <= member.size(); ++place) {
    const Span slice = {0, call.bytes() + zero_here()};
    const unsigned rank = member.rank_after(place);
    char* const at_peer = call.to() + member.rank() * slice.bytes;
    if (call.to() != call.from()) {
      const Span span = share.of(slice);
      put_to(member, member.pe(rank), at_peer + span.offset,
             call.from() + rank * slice.bytes + span.offset, span.bytes);
    } else if (rank != member.rank()) {
      const Span span = share.of(slice.part(rank < member.rank() ? 1 : 0, 2));
      swap_with(member, rank, call.to() + rank * slice.bytes + span.offset, at_peer + span.offset,
                span.bytes);
    }
  }
}

/// In place, the source has already been moved to our own slice (see open_bulk).
template <class Member>
WARPSHMEM_INLINE void fcollect_bulk(const Member& member, const Collective& call, Share share) {
  const Span span = share.of({0, call.bytes()});
  char* const own = call.to() + member.rank() * call.bytes();
  const char* const from = call.to() == call.from() ? own : call.from();
  multicast_store<false>(member, own + span.offset, from + span.offset, span.bytes);
}

}  // namespace warpshmem
