// Chooses a collective's algorithm by its size and its team.
//
// A large call has three parts: open, work and close. One group can run all three. On a stream many
// blocks share the work, between kernels of one block that open and close: only those wait for
// peers, so a waiting collective never keeps another from the GPU.
#pragma once

#include "bulk_moves.h"
#include "bulk_reduce.h"
#include "fetched_broadcast.h"
#include "small.h"
#include "sync.h"

namespace warpshmem {

/// Returns once every member's source is ready and its destination free.
template <class Member>
WARPSHMEM_INLINE void open_bulk(const Member& member, const Collective& call) {
  if (call.kind == Collective::Kind::fcollect && call.to() == call.from() && member.rank() != 0) {
    member.group.sync();
    copy_locally(member.group, call.to() + member.rank() * call.bytes(), call.from(), call.bytes());
  }
  sync_team(member);
}

template <class Member>
WARPSHMEM_INLINE void move_bulk(const Member& member, const Collective& call, Share share) {
  if (call.kind == Collective::Kind::broadcast) {
    broadcast_bulk(member, call, share);
  } else if (call.kind == Collective::Kind::fcollect) {
    fcollect_bulk(member, call, share);
  } else {
    alltoall_bulk(member, call, share);
  }
}

template <class Member>
WARPSHMEM_INLINE void work_bulk(const Member& member, const Collective& call, Share share = {}) {
  call.reduces() ? reduce_bulk(member, call, share) : move_bulk(member, call, share);
}

/// Returns once every member's work has landed.
template <class Member>
WARPSHMEM_INLINE void close_bulk(const Member& member, const Collective& call) {
  drain_group(member);
  sync_team(member);
  if (call.kind == Collective::Kind::reduce_scatter && call.to() == call.from() &&
      member.rank() != 0) {
    copy_locally(member.group, call.to(), call.from() + member.rank() * call.bytes(), call.bytes());
    member.group.sync();
  }
}

template <class Member>
WARPSHMEM_INLINE void run_sync(const Member& member, const Collective& call) {
  if (call.kind == Collective::Kind::barrier) drain_group(member);
  sync_team(member);
}

template <class Member>
WARPSHMEM_INLINE void run_small(const Member& member, const Collective& call) {
  if (member.is_flat()) {
    run_small_flat(member, call);
  } else {
    run_small_by_schedule(member, call);
  }
}

/// A call that is not small, by one group.
template <class Member>
WARPSHMEM_INLINE void run_large(const Member& member, const Collective& call) {
  if constexpr (kFetchedBytes<typename Member::GroupType> != 0) {
    if (is_fetched(member, call)) return run_fetched_broadcast(member, call);
  }
  open_bulk(member, call);
  if (is_aborted(member)) return;
  work_bulk(member, call);
  close_bulk(member, call);
}

template <class Member>
WARPSHMEM_INLINE void run_collective(const Member& member, const Collective& call) {
  if (!call.moves_data()) return run_sync(member, call);
  if (call.bytes() == 0) return;
  if (is_small(call, member.shape, kMessageBytes<typename Member::GroupType>)) {
    return run_small(member, call);
  }
  run_large(member, call);
}

}  // namespace warpshmem
