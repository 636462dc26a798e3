// A collective call that one group makes alone, as a program's kernels do.
#pragma once

#include "algorithm.h"
#include "direct.h"
#include "messages.h"
#include "one_shot.h"
#include "tree.h"

namespace warpshmem {

/// An alltoall by messages, on one strand. `reloaded()` gives the call.
template <class Member, class Reload>
WARPSHMEM_INLINE void exchange_slices(const Member& member, Reload reloaded) {
  using List = EqualSlices<decltype(reloaded())>;
  using Program = Messages<Member, List>;
  const Pairs& pairs = member.team.pairs;
  uint64_t stripes = 0;
  WARPSHMEM_NO_UNROLL
  for (unsigned stripe = 0; stripe < pairs.stripes; stripe += pairs.strands) {
    save_cursor(member, stripe, Program::begin(pairs, stripe));
    stripes |= uint64_t{1} << stripe;
  }
  play_saved<typename Program::Cursor>(member, stripes, [&](auto use) {
    use(Program(member, List{reloaded(), kScope<typename Member::GroupType>}));
  });
}

/// A call on a team that is not flat. Unless it `sweeps`, the members only meet in the tree.
template <class Member, class Call>
WARPSHMEM_INLINE void cross_tree(const Member& member, const Call& given, bool sweeps) {
  Stripe& first = member.team.stripes[0];
  member.group.sync();
  StripeLock(member, first).verify(member);
  if (Call::kHasPayload && member.group.rank() == 0) {
    member.team.arguments = {given.destination, given.source, given.extent.count, given.root};
  }
  const auto reloaded = [&] {
    Call call = given;
    if constexpr (Call::kHasPayload) {
      const DeviceArguments& saved = member.team.arguments;
      call.destination = saved.destination;
      call.source = saved.source;
      call.extent.count = saved.count;
      if (is_from_root(Call::kind)) call.root = saved.root;
    }
    member.reload_shape();
    return call;
  };
  save_cursor(member, 0,
              Sweep(member, given, member.team.tree).begin(0, {0, sweeps ? given.bytes() : 0}));
  play_saved<TreeCursor>(member, 1,
                         [&](auto use) { use(Sweep(member, reloaded(), member.team.tree)); });
  if constexpr (Call::kHasPayload) {
    if constexpr (Call::kind == CallKind::alltoall) {
      if (member.team.shape.levels > 1 && !member.is_aborted()) exchange_slices(member, reloaded);
    }
  }
  StripeLock::release(member, first);
  member.group.sync();
}

/// Returns once every member has made the call, with all their earlier stores visible.
template <class Member, class Call>
WARPSHMEM_INLINE void meet(const Member& member, const Call& call) {
  if (!member.shape.is_flat) return cross_tree(member, call, false);
  sync_flat(member, signature_of(call, kScope<typename Member::GroupType>));
}

template <class Member, class Call>
WARPSHMEM_INLINE void run_collective(const Member& member, const Call& call) {
  if constexpr (!moves_data(Call::kind)) {
    if (Call::kind == CallKind::barrier) drain_group(member);
    meet(member, call);
  } else {
    const Algorithm algorithm = choose_algorithm(Call::kind, call.bytes(), member.shape,
                                                 kScope<typename Member::GroupType>);
    if (algorithm == Algorithm::one_shot) return run_one_shot(member, call);
    if (member.shape.is_flat) return run_direct(member, call, algorithm == Algorithm::fetched);
    cross_tree(member, call, algorithm == Algorithm::tree);
  }
}

}  // namespace warpshmem
