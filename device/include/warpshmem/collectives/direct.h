// A flat team's large collectives on symmetric buffers: between an exchange that opens the buffers
// and one that closes them, members load and store each other's directly. Each element of a
// reduction is computed by one member, in rank order.
#pragma once

#include "combine.h"
#include "flags.h"

namespace warpshmem {

/// What a flag says in place of both offsets if peers would have to reach a buffer outside the
/// heap, and in place of one if they need not.
constexpr uint64_t kOutOfReach = kNewsMask;
constexpr uint64_t kPrivate = kNewsMask - 1;

WARPSHMEM_INLINE bool is_out_of_reach(Vector buffers) { return buffers.low == kOutOfReach; }

/// What the member `rank` says in its opening flag.
template <class Call>
WARPSHMEM_INLINE Vector buffers_of(const DeviceState& state, const Call& call, int rank) {
  const CallKind kind = call.kind;
  const bool is_root = rank == call.root;
  const bool is_written = is_to_root(kind)              ? is_root
                          : kind == CallKind::broadcast ? !is_root
                                                        : !scatters(kind) || gathers(kind);
  const bool is_read = is_from_root(kind) ? is_root : reduces(kind);
  const bool has_to = state.is_symmetric(here_under_clang(static_cast<char*>(call.destination)));
  const bool has_from = state.is_symmetric(here_under_clang(static_cast<const char*>(call.source)));
  if (((is_written && !has_to) || (is_read && !has_from)) && call.extent.count != 0) {
    return {kOutOfReach, kOutOfReach};
  }
  const auto offset_of = [&](const char* buffer) {
    return address_bits(buffer) - address_bits(state.heap);
  };
  return {has_to ? offset_of(call.to()) : kPrivate, has_from ? offset_of(call.from()) : kPrivate};
}

/// One stripe of such a call. `span` is its part of each slice.
template <class Member, class Call>
class Direct {
 public:
  WARPSHMEM_INLINE Direct(const Member& member, const Call& call, Span span)
      : member_(member), call_(call), span_(span) {}

  /// Comes before the opening flag. If the source is the first slice of the destination, peers are
  /// about to overwrite it, so it moves to our own.
  WARPSHMEM_INLINE void prepare() const {
    if (!has_prepared()) return;
    copy_locally(member_.group, call_.to() + own_slice(), call_.from() + span_.offset, span_.bytes);
    member_.group.sync();
  }

  [[nodiscard]] WARPSHMEM_INLINE bool has_prepared() const {
    return gathers(call_.kind) && !scatters(call_.kind) && is_in_first_slice();
  }

  /// The work of a call that reduces: it calls `action(fan, bytes)`. Unless the call scatters, each
  /// member computes one part of the span for all. `are_alike` if every member's flag has the same
  /// buffers.
  template <class Action>
  WARPSHMEM_INLINE void with_reduction(const FlagExchange<Member>& flags, bool are_alike,
                                       Action action) const {
    const Peers peers = {*this, flags, are_alike};
    const CallKind kind = call_.kind;
    const Span span = scatters(kind) ? span_ : span_.part(member_.rank(), member_.size());
    const size_t source = scatters(kind) ? own_slice() : span.offset;
    const size_t target = scatters(kind) && is_in_first_slice() ? source : span.offset;
    const auto fan = fan_of(
        member_.size(), [&](unsigned rank) { return peers.from(rank) + source; },
        kind == CallKind::reduce ? member_.size() : 1,
        [&](unsigned i) {
          if (scatters(kind)) return call_.to() + target;
          return peers.to(is_to_root(kind) ? root() : member_.rank_after(i + 1)) + target;
        },
        peers.are_alike);
    action(fan, span.bytes);
  }

  /// The work of any other. A broadcast that is `fetched` has each member copy the root's source
  /// for itself.
  WARPSHMEM_INLINE void move(const FlagExchange<Member>& flags, bool are_alike,
                             bool fetched = false) const {
    const Peers peers = {*this, flags, are_alike};
    share_out(member_.group, call_.kind == CallKind::alltoall ? member_.size() : 1,
              [&](unsigned i, const WARPSHMEM_AUTO_OR(typename Member::GroupType) & group) {
                move_for(group, peers, member_.rank_after(i + 1), fetched);
              });
  }

  /// Comes after the closing flags. If the destination is the first slice of the source, peers were
  /// reading it, so the result has waited in our own.
  WARPSHMEM_INLINE void conclude() const {
    if (!scatters(call_.kind) || gathers(call_.kind) || !is_in_first_slice()) return;
    member_.group.sync();
    copy_locally(member_.group, call_.to() + span_.offset, call_.from() + own_slice(), span_.bytes);
  }

 private:
  struct Peers {
    const Direct& self;
    const FlagExchange<Member>& flags;
    bool are_alike;

    [[nodiscard]] WARPSHMEM_INLINE bool is_like_us(unsigned rank) const {
      return are_alike || rank == self.member_.rank();
    }
    [[nodiscard]] WARPSHMEM_INLINE char* heap() const { return self.member_.routes.state().heap; }
    [[nodiscard]] WARPSHMEM_INLINE char* to(unsigned rank) const {
      return (is_like_us(rank) ? self.call_.to() : heap() + flags.destination_of(rank)) +
             self.member_.distance_to(rank);
    }
    [[nodiscard]] WARPSHMEM_INLINE const char* from(unsigned rank) const {
      return (is_like_us(rank) ? self.call_.from() : heap() + flags.source_of(rank)) +
             self.member_.distance_to(rank);
    }
    [[nodiscard]] WARPSHMEM_INLINE bool is_in_place(unsigned rank) const {
      return is_like_us(rank) ? self.call_.to() == self.call_.from()
                              : flags.destination_of(rank) == flags.source_of(rank);
    }
  };

  [[nodiscard]] WARPSHMEM_INLINE bool is_root() const { return member_.shape.rank == call_.root; }
  [[nodiscard]] WARPSHMEM_INLINE unsigned root() const { return static_cast<unsigned>(call_.root); }
  [[nodiscard]] WARPSHMEM_INLINE size_t own_slice() const {
    return member_.rank() * call_.bytes() + span_.offset;
  }
  /// Whether one buffer holds a slice for each member, and the other is the first of them.
  [[nodiscard]] WARPSHMEM_INLINE bool is_in_first_slice() const {
    const bool is_rooted = is_from_root(call_.kind) || is_to_root(call_.kind);
    return call_.to() == call_.from() && member_.rank() != 0 && (!is_rooted || is_root());
  }

  /// `peer` serves an alltoall.
  template <class Group>
  WARPSHMEM_INLINE void move_for(const Group& group, const Peers& peers, unsigned peer,
                                 bool fetched) const {
    const CallKind kind = call_.kind;
    // The targets are `targets` members, in the order of rank_after() from `first` on, but for the
    // root of a broadcast.
    unsigned first = member_.rank();
    unsigned targets = 1;
    Span span = span_;
    const char* from = nullptr;
    size_t target = own_slice();
    if (kind == CallKind::alltoall) {
      if (peer == member_.rank() && peers.is_in_place(peer)) return;
      if (peers.is_in_place(peer) || peers.is_in_place(member_.rank()))
        return swap(group, peers, peer);
      first = peer;
      from = call_.from() + peer * call_.bytes() + span.offset;
    } else if (gathers(kind)) {
      from = call_.from() + (is_in_first_slice() ? own_slice() : span.offset);
      const bool has_it = from == call_.to() + target;  // and we come last
      first = is_to_root(kind) ? root() : member_.rank_after(1);
      targets =
          is_to_root(kind) ? (has_it && is_root() ? 0 : 1) : member_.size() - (has_it ? 1 : 0);
    } else {
      // The others each pass on one part of a broadcast, so the root's link carries it once.
      if (kind == CallKind::broadcast && !is_root() && !fetched) {
        targets = member_.size() - 1;
        span = span.part(member_.rank() - (member_.rank() > root() ? 1 : 0), targets);
      }
      from = peers.from(root()) + (scatters(kind) ? own_slice() : span.offset);
      if (!scatters(kind) || !is_in_first_slice()) target = span.offset;
      if (is_root() && from == call_.to() + target) return;
    }
    const auto fan = fan_of(
        1, [&](unsigned /*only*/) { return from; }, targets,
        [&](unsigned i) {
          unsigned rank = first + i;
          if (kind == CallKind::broadcast && !is_root()) {
            rank += rank >= root() + (first > root() ? member_.size() : 0) ? 1 : 0;
          }
          return peers.to(rank < member_.size() ? rank : rank - member_.size()) + target;
        },
        peers.are_alike);
    copy_range(group, fan, span.bytes);
  }

  /// A pair's two slices of an alltoall in place. If one of the two is not in place, its source may
  /// be out of the other's reach, so it does all the work. Otherwise each does half.
  template <class Group>
  WARPSHMEM_INLINE void swap(const Group& group, const Peers& peers, unsigned peer) const {
    if (!peers.is_in_place(peer)) return;
    const bool shares = peers.is_in_place(member_.rank());
    const Span span = span_.part(shares && peer < member_.rank() ? 1 : 0, shares ? 2 : 1);
    char* const theirs = peers.to(peer) + member_.rank() * call_.bytes() + span.offset;
    const size_t ours = peer * call_.bytes() + span.offset;
    WARPSHMEM_NO_UNROLL
    for (size_t offset = group.rank() * sizeof(Vector); offset < span.bytes;
         offset += group.size() * sizeof(Vector)) {
      offset = here_under_clang(offset);
      const unsigned length = vector_bytes(offset, span.bytes);
      const Vector incoming = load_partial(theirs + offset, length);
      store_partial(theirs + offset, load_partial(call_.from() + ours + offset, length), length);
      store_partial(call_.to() + ours + offset, incoming, length);
    }
  }

  const Member& member_;
  const Call& call_;
  Span span_;
};

template <class Member, class Call>
struct ReduceRange {
  const Member& member;
  const Call& call;

  template <class Fan>
  WARPSHMEM_INLINE void operator()(const Fan& fan, size_t bytes) const {
    reduce_range(member.group, fan, bytes, call.extent.width, call.reducer());
  }
};

/// A whole device call. A broadcast that is `fetched` takes one exchange: the root's flag says that
/// its source is ready, and each other member's that it has fetched a copy. That halves the fences,
/// but the root's link carries the data once for each member.
template <class Member, class Call>
WARPSHMEM_INLINE void run_direct(const Member& member, const Call& call, bool fetched) {
  Stripe& stripe = member.team.stripes[0];
  const auto signature = [&] { return signature_of(call, kScope<typename Member::GroupType>); };
  const auto direct = [&] { return Direct<Member, Call>(member, call, {0, call.bytes()}); };
  const bool fetches = fetched && member.shape.rank != call.root;
  Turn turn = Turn::take(member, stripe, false);
  const StripeLock lock(member, stripe);
  direct().prepare();
  // The two turns of this loop open and close, so that the exchange is inlined once.
  WARPSHMEM_NO_UNROLL
  for (bool opens = no_hoist(1U) != 0;; opens = false) {
    const FlagExchange<Member> flags(member, stripe, turn);
    const Vector buffers = buffers_of(member.routes.state(), call, member.shape.rank);
    if (is_out_of_reach(buffers)) member.routes.raise(DeviceError::not_symmetric, 0);
    const bool awaits_root = opens && fetches;
    if (opens || !fetched || fetches) {
      flags.raise(signature(), buffers, !awaits_root, !awaits_root);
    }
    lock.verify(member);
    bool differ = opens && fetched;
    if (awaits_root) {
      flags.await_one(static_cast<unsigned>(call.root), signature());
    } else if (!differ) {
      differ = flags.await(signature(), buffers);
    }
    if (!opens) break;
    const bool are_alike = !member.group.any(differ);
    if (member.is_aborted()) return;
    if constexpr (reduces(Call::kind)) {
      direct().with_reduction(flags, are_alike, ReduceRange<Member, Call>{member, call});
    } else {
      direct().move(flags, are_alike, fetched);
    }
    member.group.sync();
    if (!fetched) turn = turn.next(member, stripe, false);
  }
  direct().conclude();
  StripeLock::release(member, stripe);
  member.group.sync();
}

}  // namespace warpshmem
