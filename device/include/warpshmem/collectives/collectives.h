// A collective call that one group makes alone, as a program's kernels do.
#pragma once

#include "algorithm.h"
#include "direct.h"
#include "messages.h"
#include "one_shot.h"
#include "tree.h"

namespace warpshmem {

/// Runs `body` with the first stripe to itself.
template <class Member, class Body>
WARPSHMEM_INLINE void with_first_stripe(const Member& member, Body body) {
  member.group.sync();
  StripeLock(member, member.team.stripes[0]).verify(member);
  body();
  StripeLock::release(member, member.team.stripes[0]);
  member.group.sync();
}

/// Returns once every member has made the call, with all their earlier stores visible.
template <class Member, class Call>
WARPSHMEM_INLINE void meet(const Member& member, const Call& call) {
  if (member.shape.is_flat) {
    sync_flat(member, signature_of(call, kScope<typename Member::GroupType>));
  } else {
    with_first_stripe(member, [&] { sweep_alone(member, call, {}); });
  }
}

template <class Member, class Call>
WARPSHMEM_INLINE void run_collective(const Member& member, const Call& call) {
  constexpr Scope kOwnScope = kScope<typename Member::GroupType>;
  if constexpr (!moves_data(Call::kind)) {
    if (Call::kind == CallKind::barrier) drain_group(member);
    meet(member, call);
  } else {
    const Algorithm algorithm = choose_algorithm(Call::kind, call.bytes(), member.shape, kOwnScope);
    if (algorithm == Algorithm::one_shot) return run_one_shot(member, call);
    if (member.shape.is_flat) return run_direct(member, call, algorithm == Algorithm::fetched);
    with_first_stripe(member, [&] {
      sweep_alone(member, call, {0, algorithm == Algorithm::tree ? call.bytes() : 0});
      if constexpr (Call::kind == CallKind::alltoall) {
        if (member.shape.levels == 1 || member.is_aborted()) return;
        const EqualSlices<Call> slices = {call, kOwnScope};
        const Messages<Member, EqualSlices<Call>> messages(member, slices);
        StripePlayer(member, messages).play(messages.first_strands(), [&](unsigned stripe) {
          return messages.begin(stripe);
        });
      }
    });
  }
}

}  // namespace warpshmem
