// Carries out a host or stream collective: by the blocks of a kernel, or by one CPU thread.
#pragma once

#include "core/collectives/bulk_program.h"
#include "core/collectives/ll_program.h"
#include "core/collectives/message_list.h"
#include "core/collectives/rms_norm.h"
#include "warpshmem/collectives/collectives.h"

namespace warpshmem {

/// The caller's place among the groups that make the call: one for each stripe, or one for all.
struct Crew {
  unsigned index = 0;
  unsigned groups = 1;
};

template <class Member, class Program, class Begin>
WARPSHMEM_INLINE void play_in_crew(const Member& member, const Program& program,
                                   const CollectiveWork& work, Crew crew, Begin begin) {
  const bool plays_all = kOnHost && crew.groups == 1;
  const uint64_t own =
      plays_all ? ~uint64_t{0} >> (64 - work.plan.stripes) : uint64_t{1} << crew.index;
  StripePlayer(member, program).play(own, begin, crew.groups, work.patience);
}

/// Adds the end that every stripe of a collective has. `Normalizes` if RMSNorm may be part of it.
template <class Member, class Program, bool Normalizes>
struct WithEnding {
  using Cursor = typename Program::Cursor;

  const Member& member;
  const CollectiveWork& work;
  Program program;

  [[nodiscard]] WARPSHMEM_INLINE unsigned poll(const Cursor& cursor) const {
    return program.poll(cursor);
  }
  WARPSHMEM_INLINE void inspect(const Cursor& cursor) const { program.inspect(cursor); }

  WARPSHMEM_INLINE bool step(Cursor& cursor, unsigned news) const {
    if (program.step(cursor, news)) return true;
    if (Normalizes && work.call.row_length != 0) {
      normalize_rows(member.group, work, work.plan.span_of(cursor.stripe, work.call.bytes()));
    }
    StripeLock::release(member, member.team.stripes[cursor.stripe]);
    return false;
  }
};

template <bool Locks, class Member, class Program>
WARPSHMEM_INLINE void run_program(const Member& member, const Program& program,
                                  const CollectiveWork& work, Crew crew) {
  const WithEnding<Member, Program, true> whole = {member, work, program};
  play_in_crew(member, whole, work, crew, [&](unsigned stripe) {
    if (Locks) StripeLock(member, member.team.stripes[stripe]).verify(member);
    return program.begin(stripe, work.plan.span_of(stripe, work.call.bytes()));
  });
}

/// A kernel has one of the functions below, so that it holds the code of no other algorithm.
template <class Group, class Routes>
class WorkRunner {
 public:
  WARPSHMEM_INLINE WorkRunner(const Group& group, const Routes& routes, const CollectiveWork& work,
                              Crew crew)
      : group_(group), routes_(routes), work_(work), crew_(crew) {}

  [[nodiscard]] WARPSHMEM_INLINE TeamState& team() const {
    return team_state(routes_.state(), work_.call.team);
  }

  WARPSHMEM_INLINE void sync() const {
    if (work_.call.kind == CallKind::barrier) drain_group(member<false>());
    meet(member<false>(), CollectiveOf<CallKind::sync>{});
  }

  WARPSHMEM_INLINE void ll() const {
    const auto flat = member<true>();
    run_program<false>(flat, LlProgram(flat, work_), work_, crew_);
  }

  /// `tree` is the team's, or a copy of it.
  WARPSHMEM_INLINE void bulk(const Tree& tree) const {
    const auto flat = member<true>();
    run_program<false>(flat, BulkProgram(flat, work_, tree), work_, crew_);
  }

  WARPSHMEM_INLINE void sweep(const Tree& tree) const {
    const auto any = member<false>();
    run_program<true>(any, Sweep(any, work_.call, tree), work_, crew_);
  }

  /// `all` is the work whose common part this has.
  WARPSHMEM_INLINE void messages(const MessageWork& all) const {
    const auto any = member<false>();
    if (all.meets && crew_.index == 0) meet(any, Meeting{work_.call});
    const MessageList list(routes_, all);
    const Messages program(any, list);
    play_in_crew(any, program, work_, crew_,
                 [&](unsigned stripe) { return program.begin(stripe); });
  }

 private:
  template <bool IsFlat>
  [[nodiscard]] WARPSHMEM_INLINE Member<Group, Routes, IsFlat> member() const {
    return {group_, routes_, team(), work_.shape};
  }

  Group group_;
  Routes routes_;
  const CollectiveWork& work_;
  Crew crew_;
};

#ifndef __CUDA_ARCH__

template <class Group, class Routes>
void run_work(const Group& group, const Routes& routes, const CollectiveWork& work,
              Crew crew = {}) {
  const WorkRunner runner(group, routes, work, crew);
  switch (work.plan.algorithm) {
    case Algorithm::sync:
      return runner.sync();
    case Algorithm::direct:
      return runner.bulk(runner.team().tree);
    case Algorithm::tree:
      return runner.sweep(runner.team().tree);
    default:
      return runner.ll();
  }
}

#endif

}  // namespace warpshmem
