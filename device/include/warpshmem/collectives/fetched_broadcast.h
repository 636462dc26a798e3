// A flat team's broadcast of a few messages' worth, within one sync. The root's flag says that its
// source is ready, and each other member's that it has fetched a copy. That takes half the fences
// of a bulk call, but the root's link carries the data once for each member.
#pragma once

#include "../copy/batch.h"
#include "small.h"
#include "sync.h"

namespace warpshmem {

/// The most that is broadcast this way: eight trips to memory for a warp. A lone GPU thread does
/// without, since the extra code makes its kernel spill registers.
template <class Group>
constexpr size_t kFetchedBytes = 8 * kMessageBytes<Group>;
#ifdef __CUDA_ARCH__
template <>
inline constexpr size_t kFetchedBytes<Thread> = 0;
#endif

template <class Member>
WARPSHMEM_INLINE bool is_fetched(const Member& member, const Collective& call) {
  return call.kind == Collective::Kind::broadcast && member.is_flat() &&
         call.bytes() <= kFetchedBytes<typename Member::GroupType>;
}

template <class Member>
WARPSHMEM_INLINE void run_fetched_broadcast(const Member& member, const Collective& call) {
  const uint64_t number = member.next(member.team.syncs);
  const auto root = static_cast<unsigned>(call.root);
  const bool is_root = member.rank() == root;
  if (is_root) {
    raise_flags(member, number);
  } else if (member.group.rank() < Member::GroupType::kLanes) {
    // A whole warp polls, so that it stays together (see kPollsAsOne).
    if (member.group.rank() == 0) member.team.last_fetch = {number, root};
    await_flag(member, root, number);
  }
  member.group.sync();
  if (!is_root || call.to() != call.from()) {
    member.routes.mapped(member.pe(root))
        .get(FewLoads<typename Member::GroupType>{member.group}, call.to(), call.from(),
             call.bytes(), Completion::blocking);
  }
  member.group.sync();
  if (!is_root) raise_flags(member, number);
  await_flags(member, number);
  member.group.sync();
}

}  // namespace warpshmem
