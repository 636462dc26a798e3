// The exchanges of a flat team. In each, every member raises a flag at every member, which says
// what call it is in and where its buffers are. So the check that the members agree costs no
// message of its own.
//
// Exchanges use two rows of flags in turn, and need no reset: nobody can raise a flag for exchange
// n + 2 before all have entered n + 1, and so have finished with n.
#pragma once

#include "../transport/p2p.h"
#include "member.h"

namespace warpshmem {

/// A stripe's counts of all its exchanges, and of those by the LL protocol.
class Turn {
 public:
  static constexpr unsigned kLlPeriod = 1 << 15;

  /// Gives every thread the next turn. The first barrier also begins the call.
  template <class Member>
  static WARPSHMEM_INLINE Turn take(const Member& member, Stripe& stripe, bool is_ll) {
    member.group.sync();
    const Turn last(stripe.turn);
    member.group.sync();
    return last.next(member, stripe, is_ll);
  }

  Turn() = default;
  explicit WARPSHMEM_INLINE Turn(uint32_t word) : word_(word) {}

  /// The group has synchronised since it took this one.
  template <class Member>
  WARPSHMEM_INLINE Turn next(const Member& member, Stripe& stripe, bool is_ll) const {
    // Bit 16 catches the carry of the first count.
    const Turn later((word_ + 1 + (is_ll ? 1U << 17 : 0)) & ~(1U << 16));
    if (member.group.rank() == 0) stripe.turn = later.word_;
    return later;
  }

  [[nodiscard]] WARPSHMEM_INLINE unsigned row() const { return word_ % 2; }
  [[nodiscard]] WARPSHMEM_INLINE unsigned ll_number() const { return word_ >> 17; }
  [[nodiscard]] WARPSHMEM_INLINE Vector stamp(uint64_t low, uint64_t high) const {
    const uint64_t number = uint64_t{word_} << kNewsBits;
    return {number | low, number | high};
  }
  [[nodiscard]] WARPSHMEM_INLINE bool is_stamp_of(Vector pair) const {
    const Vector number = stamp(0, 0);
    return ((pair.low ^ number.low) | (pair.high ^ number.low)) >> kNewsBits == 0;
  }

 private:
  uint32_t word_;
};

WARPSHMEM_INLINE bool are_equal(Vector a, Vector b) {
  return ((a.low ^ b.low) | (a.high ^ b.high)) == 0;
}

/// What the members have said in one exchange.
template <class Member>
class FlagExchange {
 public:
  WARPSHMEM_INLINE FlagExchange(const Member& member, Stripe& stripe, Turn turn)
      : member_(member), stripe_(stripe), turn_(turn) {}

  /// Each thread serves a member, where the group has enough. If it `releases`, whoever sees the
  /// flag also sees what the group did before its last barrier. Unless it `is_whole`, it only says
  /// what the call is, and nobody takes that for the flag.
  WARPSHMEM_INLINE void raise(Signature signature, Vector buffers, bool releases,
                              bool is_whole = true) const {
    if (member_.group.rank() >= member_.size() || has_given_up(member_.abort_flag())) return;
    if (releases) release_fence();
    MemberFlag& flag = stripe_.flags[turn_.row()][member_.rank()];
    WARPSHMEM_NO_UNROLL
    for (unsigned place = member_.group.rank() + 1; place <= member_.size();
         place += member_.group.size()) {
      const auto link = member_.routes.mapped_at(member_.distance_to(member_.rank_after(place)));
      link.store_flags(&flag.call, turn_.stamp(signature.count, signature.form));
      if (is_whole) link.store_flags(&flag.buffers, turn_.stamp(buffers.low, buffers.high));
    }
  }

  /// One look at a flag. If it is there, `buffers` is what it says. Pairs with the fence in
  /// raise().
  WARPSHMEM_INLINE bool is_raised(unsigned rank, Signature signature, Vector& buffers) const {
    const MemberFlag& flag = stripe_.flags[turn_.row()][rank];
    const Vector call = load_pair_relaxed(&flag.call);
    const Vector stamped = load_pair_acquire(&flag.buffers);
    buffers = {stamped.low & kNewsMask, stamped.high & kNewsMask};
    return are_equal(call, turn_.stamp(signature.count, signature.form)) &&
           turn_.is_stamp_of(stamped);
  }

  /// One look at this thread's share of the other members' flags. Sets `differ` if one of them has
  /// other buffers than `ours`.
  WARPSHMEM_INLINE bool are_raised(Signature signature, Vector ours, bool& differ) const {
    bool all = true;
    WARPSHMEM_NO_UNROLL
    for (unsigned place = member_.group.rank() + 1; place < member_.size();
         place += member_.group.size()) {
      Vector theirs;
      const bool is_there = is_raised(member_.rank_after(place), signature, theirs);
      differ = differ || (is_there && !are_equal(theirs, ours));
      all = all && is_there;
    }
    return all;
  }

  /// Waits for that share, and gives `differ`. The group must synchronise before it acts on it.
  WARPSHMEM_INLINE bool await(Signature signature, Vector ours = {}) const {
    bool differ = false;
    const auto is_done = [&] { return are_raised(signature, ours, differ); };
    // A thread that polls alone may part from its warp for good, which halves the warp's speed (the
    // warp collectives of warpshmem-perf, on an H100). A block's barrier joins its warps again.
    if constexpr (kScope<typename Member::GroupType> == Scope::warp) {
      await_in_call(
          member_, stripe_, [&] { return !member_.group.any(!is_done()); }, member_.group);
    } else {
      await_in_call(member_, stripe_, is_done);
    }
    return differ;
  }

  /// Waits for one member's flag. A whole warp polls, so that it stays together.
  WARPSHMEM_INLINE void await_one(unsigned rank, Signature signature) const {
    if (member_.group.rank() >= Member::GroupType::kLanes) return;
    Vector buffers;
    await_in_call(member_, stripe_, [&] { return is_raised(rank, signature, buffers); });
  }

  /// After the group has seen the flag.
  [[nodiscard]] WARPSHMEM_INLINE uint64_t destination_of(unsigned rank) const {
    return stripe_.flags[turn_.row()][rank].buffers.low & kNewsMask;
  }
  [[nodiscard]] WARPSHMEM_INLINE uint64_t source_of(unsigned rank) const {
    return stripe_.flags[turn_.row()][rank].buffers.high & kNewsMask;
  }

 private:
  const Member& member_;
  Stripe& stripe_;
  Turn turn_;
};

/// Ends the job if a member has raised a flag for another call than we did in the same exchange. No
/// wait accepts what such a member sends, so it is enough that those who wait look now and then.
template <class Member>
WARPSHMEM_INLINE void look_for_mismatch(const Member& member, const Stripe& stripe) {
  WARPSHMEM_NO_UNROLL
  for (unsigned i = 0; i < 2 * member.size(); ++i) {
    const Vector ours = load_pair_relaxed(&stripe.flags[i % 2][member.rank()].call);
    const Vector theirs = load_pair_relaxed(&stripe.flags[i % 2][i / 2].call);
    const uint64_t numbers =
        (ours.low ^ ours.high) | (ours.low ^ theirs.low) | (ours.low ^ theirs.high);
    if (numbers >> kNewsBits != 0 || are_equal(ours, theirs)) continue;
    member.refuse_mismatch({ours.low & kNewsMask, ours.high & kNewsMask}, member.pe(i / 2),
                           {theirs.low & kNewsMask, theirs.high & kNewsMask});
  }
}

/// Every wait of a flat team's exchange.
template <class Member, class IsDone, class Group = Thread>
WARPSHMEM_INLINE void await_in_call(const Member& member, const Stripe& stripe, IsDone is_done,
                                    const Group& together = {}) {
  spin_until(
      member.abort_flag(), is_done,
      [&](Backoff& backoff) {
        if (now_and_then()) look_for_mismatch(member, stripe);
        backoff.pause();
      },
      together);
}

/// A call that is one exchange. It returns once every member has made it, with all their earlier
/// stores visible.
template <class Member>
WARPSHMEM_INLINE void sync_flat(const Member& member, Signature signature) {
  Stripe& stripe = member.team.stripes[0];
  const FlagExchange<Member> flags(member, stripe, Turn::take(member, stripe, false));
  const StripeLock lock(member, stripe);
  flags.raise(signature, {}, true);
  lock.verify(member);
  flags.await(signature);
  StripeLock::release(member, stripe);
  member.group.sync();
}

}  // namespace warpshmem
