// A collective call that one group makes alone, as a program's kernels do.
#pragma once

#include "algorithm.h"
#include "direct.h"
#include "messages.h"
#include "one_shot.h"
#include "tree.h"

namespace warpshmem {

/// A device call whose arguments are loaded where they are used, and take no registers meanwhile.
template <class Call>
struct SavedCall : Call {
  const DeviceArguments& saved;

  [[nodiscard]] WARPSHMEM_INLINE char* to() const { return static_cast<char*>(saved.destination); }
  [[nodiscard]] WARPSHMEM_INLINE const char* from() const {
    return static_cast<const char*>(saved.source);
  }
  [[nodiscard]] WARPSHMEM_INLINE size_t count() const { return saved.count; }
  [[nodiscard]] WARPSHMEM_INLINE size_t bytes() const { return count() * this->extent.width; }
};

/// An alltoall by messages, on one strand.
template <class Member, class Call>
WARPSHMEM_INLINE void exchange_slices(const Member& member, const Call& call) {
  const EqualSlices<Call> list = {call, kScope<typename Member::GroupType>};
  const Messages program(member, list);
  const Pairs& pairs = member.team.pairs;
  uint64_t stripes = 0;
  WARPSHMEM_NO_UNROLL
  for (unsigned stripe = 0; stripe < pairs.stripes; stripe += pairs.strands) {
    save_cursor(member, stripe, program.begin(stripe));
    stripes |= uint64_t{1} << stripe;
  }
  member.reload_shape();  // which frees its registers until here
  play_saved(member, program, stripes);
}

/// A call on a team that is not flat. Unless it `sweeps`, the members only meet in the tree.
template <class Member, class Call>
WARPSHMEM_INLINE void cross_tree(const Member& member, const Call& given, bool sweeps) {
  TeamState& team = member.team;
  member.group.sync();
  StripeLock(member, team.stripes[0]).verify(member);
  if (moves_data(given.kind) && member.group.rank() == 0) {
    team.arguments = {given.destination, given.source, given.count()};
  }
  const SavedCall<Call> call = {given, team.arguments};
  const Sweep sweep(member, call, team.tree);
  if (member.group.rank() == 0)
    save_cursor(member, 0, sweep.begin(0, {0, sweeps ? call.bytes() : 0}));
  play_saved(member, sweep, 1);
  if constexpr (Call::kHasPayload) {
    if constexpr (Call::kind == CallKind::alltoall) {
      if (team.shape.levels > 1 && !member.is_aborted()) exchange_slices(member, call);
    }
  }
  StripeLock::release(member, team.stripes[0]);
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
