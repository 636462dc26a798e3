// A group of threads that acts for its PE in one collective call, and what it does about mistakes.
#pragma once

#include "../primitives/spin.h"
#include "call.h"
#include "team.h"

namespace warpshmem {

template <class Group, class Routes>
struct Member {
  using GroupType = Group;
  static constexpr bool kIsLibrary = kScope<Group> == Scope::host;

  WARPSHMEM_INLINE Member(const Group& threads, const Routes& router, TeamState& memory)
      : Member(threads, router, memory, memory.shape) {}
  WARPSHMEM_INLINE Member(const Group& threads, const Routes& router, TeamState& memory,
                          const TeamShape& known)
      : group(threads), routes(router), team(memory), shape(known) {}

  [[nodiscard]] WARPSHMEM_INLINE unsigned rank() const {
    return no_hoist(static_cast<unsigned>(shape.rank));
  }
  [[nodiscard]] WARPSHMEM_INLINE unsigned size() const {
    return no_hoist(static_cast<unsigned>(shape.size));
  }
  [[nodiscard]] WARPSHMEM_INLINE AbortFlag* const& abort_flag() const {
    return routes.state().abort_flag;
  }
  [[nodiscard]] WARPSHMEM_INLINE int pe(unsigned of_rank) const {
    return team.pe_of(shape, static_cast<int>(of_rank));
  }

  /// The rank `places` after ours, for places up to size(). Members that walk the team in this
  /// order do not all press on the same peer.
  [[nodiscard]] WARPSHMEM_INLINE unsigned rank_after(unsigned places) const {
    return rank() + places < size() ? rank() + places : rank() + places - size();
  }

  /// How far a member's heap is from ours, in a flat team.
  [[nodiscard]] WARPSHMEM_INLINE ptrdiff_t distance_to(unsigned of_rank) const {
    return routes.mapped_distance(pe(of_rank));
  }

  /// Call it after a network's code, which can then have the shape's registers.
  WARPSHMEM_INLINE void reload_shape() const {
    if constexpr (!kIsLibrary) shape = team.shape;
  }

  /// Whether a wait has given up, as an answer that is the same for the whole group. The peers may
  /// then be outside the call, so their buffers are not to be touched.
  [[nodiscard]] WARPSHMEM_INLINE bool is_aborted() const {
#if defined(__CUDA_ARCH__) && defined(WARPSHMEM_ABORTABLE_WAITS)
    return can_give_up(abort_flag()) && group.any(has_given_up(abort_flag()));
#else
    return false;
#endif
  }

  /// Ends the job, since `peer`, a PE, is in another call than we are, or has sent another message
  /// than we are receiving.
  [[noreturn]] WARPSHMEM_INLINE void refuse_mismatch(Signature ours, int peer, Signature theirs,
                                                     bool is_of_message = false) const {
    const auto describe = [&](Mismatch& mismatch) {
      mismatch = {ours, theirs, peer, is_of_message};
    };
    if (!routes.state().reports->mismatch.write(describe)) halt(abort_flag());
    routes.raise(DeviceError::mismatch, team.handle);
  }

  Group group;
  Routes routes;
  TeamState& team;
  mutable TeamShape shape;
};

/// A group's sole use of a stripe, from the start of a call. The atomic that takes it is slow, so
/// the caller sends its first data before it calls verify(), and that before it waits.
class StripeLock {
 public:
  /// The group has synchronised since its last call.
  template <class Member>
  WARPSHMEM_INLINE StripeLock(const Member& member, Stripe& stripe) {
    if (member.group.rank() == 0) was_locked_ = exchange(stripe.is_locked, 1);
  }

  template <class Member>
  WARPSHMEM_INLINE void verify(const Member& member) const {
    if (was_locked_ != 0) member.routes.raise(DeviceError::team_in_use, member.team.handle);
  }

  /// It comes before the call's last barrier, so that no thread returns while the lock stands.
  template <class Member>
  static WARPSHMEM_INLINE void release(const Member& member, Stripe& stripe) {
    if (member.group.rank() == 0) store_after_fence(&stripe.is_locked, 0, 4);
  }

 private:
  uint32_t was_locked_ = 0;
};

/// Completes the operations that the group's threads have queued.
template <class Member>
WARPSHMEM_INLINE void drain_group(const Member& member) {
  member.group.sync();
  if (member.group.rank() == 0) member.routes.drain();
}

}  // namespace warpshmem
