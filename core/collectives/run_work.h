// Carries out a host or stream collective: by the blocks of a kernel, or by one CPU thread.
#pragma once

#include "core/collectives/bulk_program.h"
#include "core/collectives/crew.h"
#include "core/collectives/flat_member.h"
#include "core/collectives/ll_program.h"
#include "core/collectives/message_list.h"
#include "core/collectives/rms_norm.h"
#include "warpshmem/collectives/collectives.h"
#include "warpshmem/primitives/launch.h"

#ifndef __CUDA_ARCH__
#include "core/collectives/cpu_sums.h"
#endif

namespace warpshmem {

/// Adds the end that every stripe of a collective has.
template <class Member, class Program, bool IsCommon>
struct WithEnding {
  using Cursor = typename Program::Cursor;

  const Member& member;
  const CollectiveWork& work;
  Program program;
  bool normalizes;

  [[nodiscard]] WARPSHMEM_INLINE unsigned poll(const Cursor& cursor) const {
    return program.poll(cursor);
  }
  WARPSHMEM_INLINE void inspect(const Cursor& cursor) const { program.inspect(cursor); }
  WARPSHMEM_INLINE void publish(const Cursor& cursor) const { program.publish(cursor); }

  WARPSHMEM_INLINE bool step(Cursor& cursor, unsigned news) const {
    if (program.step(cursor, news)) return true;
    if (normalizes) {
      normalize_rows<IsCommon>(member.group, work,
                               work.plan.span_of(cursor.stripe, work.call.bytes()));
    }
    StripeLock::release(member, member.team.stripes[cursor.stripe]);
    return false;
  }
};

/// The first wait of a flat team's program is for every peer. Such a program takes its own locks.
template <bool IsFlat, class Member, class Call, class Program>
WARPSHMEM_INLINE void run_program(const Member& member, const Call& call, const Program& program,
                                  const CollectiveWork& work, Crew crew) {
  const WithEnding<Member, Program, Call::kIsCommon> whole = {
      member, work, program, call.kind == CallKind::reduce && call.row_length != 0};
  const auto begin = [&](unsigned stripe) {
    if (!IsFlat) StripeLock(member, member.team.stripes[stripe]).verify(member);
    return program.begin(stripe, work.plan.span_of(stripe, work.call.bytes()));
  };
  CrewMember(member, whole, crew).play(work.plan.stripes, work.patience, begin, [] {
    if (IsFlat) let_next_kernel_start();
  });
}

/// A kernel has one of the functions below, so that it holds the code of no other algorithm.
template <class Group, class Routes>
class WorkRunner {
 public:
  WARPSHMEM_INLINE WorkRunner(const Group& group, const Routes& routes, const CollectiveWork& work,
                              Crew crew)
      : member_(group, routes, team_state(routes.state(), work.call.team), work.shape),
        work_(work),
        crew_(crew) {}

  [[nodiscard]] WARPSHMEM_INLINE const Tree& tree() const { return member_.team.tree; }

  WARPSHMEM_INLINE void sync() const {
    if (work_.call.kind == CallKind::barrier) drain_group(member_);
    meet(member_, CollectiveOf<CallKind::sync>{});
  }

  /// `call` is that of the work, in a type that may say more of it.
  template <class Call>
  WARPSHMEM_INLINE void ll(const Call& call) const {
    const FlatMember member(member_, work_);
    run_program<true>(member, call, LlProgram(member, call, work_), work_, crew_);
  }

  template <class Call>
  WARPSHMEM_INLINE void bulk(const Call& call) const {
    const FlatMember member(member_, work_);
    run_program<true>(member, call, BulkProgram(member, call, work_), work_, crew_);
  }

  /// `tree` is the team's, or a copy of it.
  WARPSHMEM_INLINE void sweep(const Tree& tree) const {
    run_program<false>(member_, work_.call, Sweep(member_, work_.call, tree), work_, crew_);
  }

  /// `all` is the work whose common part this has.
  WARPSHMEM_INLINE void messages(const MessageWork& all) const {
    if (all.meets && crew_.index == 0)
      meet(member_, Meeting{static_cast<const Collective&>(work_.call)});
    const MessageList list(member_.routes, all);
    const Messages program(member_, list);
    const auto begin = [&](unsigned stripe) { return program.begin(stripe); };
    CrewMember(member_, program, crew_).play(work_.plan.stripes, work_.patience, begin, [] {});
  }

 private:
  Member<Group, Routes> member_;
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
      return runner.bulk(work.call);
    case Algorithm::tree:
      return runner.sweep(runner.tree());
    default:
      return runner.ll(work.call);
  }
}

#endif

}  // namespace warpshmem
