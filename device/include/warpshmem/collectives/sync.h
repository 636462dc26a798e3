// Team synchronisation by flags that count the syncs, and so never need a reset.
#pragma once

#include "../operations/requests.h"
#include "../primitives/group.h"
#include "../primitives/spin.h"
#include "team.h"

namespace warpshmem {

/// Pairs with the release_fence() before the store of the flag.
template <class Member>
WARPSHMEM_INLINE void await_count(const Member& member, const uint64_t& flag, uint64_t number) {
  spin_until(member.abort_flag(), [&] { return load_acquire(&flag, 8) >= number; });
}

/// The same for a member of a flat team.
template <class Member>
WARPSHMEM_INLINE void await_flag(const Member& member, unsigned rank, uint64_t number) {
  await_count(member, member.team.flags[0][rank], number);
}

/// A thread that polls alone may part from its warp for good, which halves the warp's speed (the
/// warp collectives of warpshmem-perf, on an H100). A block's barrier joins its warps again.
template <class Group>
constexpr bool kPollsAsOne = false;
#ifdef __CUDA_ARCH__
template <>
inline constexpr bool kPollsAsOne<Warp> = true;
#endif

template <class Member>
WARPSHMEM_INLINE void await_flags_as_one(const Member& member, uint64_t number) {
  WARPSHMEM_NO_UNROLL
  for (unsigned first = 1; first < member.size(); first += member.group.size()) {
    const unsigned place = smaller(first + member.group.rank(), member.size() - 1);
    const uint64_t* const flag = &member.team.flags[0][member.rank_after(place)];
    spin_until<typename Member::GroupType>(
        member.abort_flag(), [&] { return !member.group.any(load_acquire(flag, 8) < number); });
  }
}

/// The first half of a flat team's sync: one fence, and a flag to every peer. Each thread serves a
/// peer, where the group has enough.
template <class Member>
WARPSHMEM_INLINE void raise_flags(const Member& member, uint64_t number) {
  const unsigned first = member.group.rank() + 1;
  if (first >= member.size() || has_given_up(member.abort_flag())) return;
  release_fence();
  WARPSHMEM_NO_UNROLL
  for (unsigned place = first; place < member.size(); place += member.group.size()) {
    member.routes.mapped(member.pe(member.rank_after(place)))
        .store(&member.team.flags[0][member.rank()], number, 8);
  }
}

/// The second half. The group must synchronise before it acts on the news.
template <class Member>
WARPSHMEM_INLINE void await_flags(const Member& member, uint64_t number) {
  if constexpr (kPollsAsOne<typename Member::GroupType>) {
    await_flags_as_one(member, number);
  } else {
    WARPSHMEM_NO_UNROLL
    for (unsigned place = member.group.rank() + 1; place < member.size();
         place += member.group.size()) {
      await_flag(member, member.rank_after(place), number);
    }
  }
}

/// The thread that counted the sync reloads its number for each step, which spares registers.
template <class Member>
WARPSHMEM_INLINE void sync_by_schedule(const Member& member) {
  if (member.group.rank() != 0) return;
  bool has_news = true;
  WARPSHMEM_NO_UNROLL
  for (unsigned i = 0; i < member.team.shape.steps; ++i) {
    const Step step = member.team.schedule[i];
    const uint64_t number = member.team.syncs;
    uint64_t& flag = member.team.flags[TeamState::row_of(number)][step.mailbox];
    if (step.action == Step::Action::send) {
      if (has_given_up(member.abort_flag())) return;
      if (has_news) release_fence();
      member.routes.here().data({step.pe}).store(&flag, number, 8);
    } else {
      await_count(member, flag, number);
    }
    has_news = step.action != Step::Action::send;
  }
}

/// Returns once every member has called it, with all their earlier stores visible.
template <class Member>
WARPSHMEM_INLINE void sync_team(const Member& member) {
  const uint64_t number = member.next(member.team.syncs);
  if (member.is_flat()) {
    raise_flags(member, number);
    await_flags(member, number);
  } else {
    sync_by_schedule(member);
    member.reload_shape();
  }
  member.group.sync();
}

/// Whether a wait has given up, as an answer that is the same for the whole group. The peers may
/// then be outside the call, so their buffers are not to be touched.
template <class Member>
WARPSHMEM_INLINE bool is_aborted(const Member& member) {
  if constexpr (kOnHost) {
    return false;
  } else {
    return can_give_up(member.abort_flag()) && member.group.any(has_given_up(member.abort_flag()));
  }
}

/// Completes the operations that the group's threads have queued.
template <class Member>
WARPSHMEM_INLINE void drain_group(const Member& member) {
  member.group.sync();
  if (member.group.rank() == 0) member.routes.drain();
  member.group.sync();
}

}  // namespace warpshmem
