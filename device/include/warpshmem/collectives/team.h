// A team as device code sees it: one TeamState in each member's symmetric heap, which describes the
// team and holds the flags and inboxes of its collectives. Every shared word has one writer.
#pragma once

#include "../primitives/memory.h"
#include "../state/state.h"

namespace warpshmem {

/// Members that map each other's heaps form clusters of at most this size. A team of one cluster
/// is flat: every member writes straight to every other.
constexpr unsigned kMaxCluster = 16;

/// A mailbox is one writer's flag and inbox. Those below kMaxCluster serve a cluster; the others
/// serve the rounds between cluster leaders, of which a job's 32768 PEs need 15, and one more for
/// the leaders beyond a power of two.
constexpr unsigned kTeamMailboxes = 2 * kMaxCluster;

/// The most that one mailbox carries in one exchange.
constexpr unsigned kMailboxBytes = 2048;

/// The members of a flat team share out all the mailboxes: each writes this many in a row.
WARPSHMEM_INLINE constexpr unsigned mailboxes_of_member(int members) {
  return kTeamMailboxes / (members <= 2 ? 2 : members <= 4 ? 4 : members <= 8 ? 8 : kMaxCluster);
}

constexpr unsigned kStageBytes = 64 << 10;
constexpr unsigned kMaxSteps = 64;
constexpr size_t kTeamStateBytes = size_t{512} << 10;

/// One step of a member's part in combining a value across a team that is not flat.
struct Step {
  enum class Action : uint8_t {
    send,     ///< our value goes to `pe`, in its `mailbox`
    append,   ///< value = value op (what arrives from `pe` in our `mailbox`)
    prepend,  ///< value = (what arrives) op value
    replace,  ///< value = what arrives
  };
  uint16_t pe;
  uint8_t mailbox;
  Action action;
};

/// Sixteen bytes, so that one load starts a collective.
struct alignas(16) TeamShape {
  int32_t size;  ///< 0 if the handle names no team
  int32_t rank;
  uint16_t first_pe;
  uint16_t stride;  ///< 0 if the members are not evenly spaced, and listed in TeamState::members
  uint8_t steps;    ///< 0 for a flat team
  bool all_mapped;  ///< every member can address every other's heap
};
static_assert(sizeof(TeamShape) == 16);

/// Sixteen bytes of payload. Each 8-byte word holds 4 of them and a tag, so that a word is its own
/// flag and needs no fence.
struct Packet {
  Vector halves[2];
};

constexpr unsigned kMailboxPackets = kMailboxBytes / sizeof(Vector);

/// A sync in which the other members raise their flags only after `root` has.
struct Fetch {
  uint64_t sync;
  uint64_t root;
};

struct TeamState {
  TeamShape shape;
  // The counts are in device memory so that a captured stream call can be replayed.
  uint64_t syncs;
  uint32_t exchanges;
  Step schedule[kMaxSteps];
  Fetch last_fetch;  ///< so that the watchdog does not blame those who wait for the same root

  /// The number of the last sync that each mailbox reached. A flat team uses the first row.
  alignas(256) uint64_t flags[2][kTeamMailboxes];
  Packet inboxes[2][kTeamMailboxes * kMailboxPackets];
  char stage[kStageBytes];  ///< for data from members that are not mapped
  uint16_t members[NVSHMEMX_PE_ANY];

  /// Takes the shape as an argument, so that a caller can keep it in registers.
  [[nodiscard]] WARPSHMEM_INLINE int pe_of(const TeamShape& own_shape, int rank) const {
    return own_shape.stride == 0 ? members[rank] : own_shape.first_pe + rank * own_shape.stride;
  }

  /// Syncs that follow a schedule use the rows in turn, since a network may land the flag of one
  /// after that of the next. Nobody sends for sync n + 2 before all have left n.
  [[nodiscard]] static WARPSHMEM_INLINE unsigned row_of(uint64_t scheduled_sync) {
    return static_cast<unsigned>(scheduled_sync % 2);
  }

  /// -1 if `pe` is no member.
  [[nodiscard]] WARPSHMEM_INLINE int rank_of(int pe) const {
    if (shape.stride != 0) {
      const int rank = (pe - shape.first_pe) / shape.stride;
      return rank >= 0 && rank < shape.size && pe_of(shape, rank) == pe ? rank : -1;
    }
    for (int rank = 0; rank < shape.size; ++rank) {
      if (members[rank] == pe) return rank;
    }
    return -1;
  }
};
static_assert(sizeof(TeamState) <= kTeamStateBytes);

WARPSHMEM_INLINE TeamState& team_state(const DeviceState& state, int handle) {
  return *reinterpret_cast<TeamState*>(state.teams + static_cast<size_t>(handle) * kTeamStateBytes);
}

/// A group of threads acting for their PE in one collective call.
template <class Group, class Routes>
struct Member {
  using GroupType = Group;

  WARPSHMEM_INLINE Member(const Group& threads, const Routes& router, int handle)
      : Member(threads, router, team_state(router.state(), handle)) {}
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
  [[nodiscard]] WARPSHMEM_INLINE bool is_flat() const { return shape.steps == 0; }
  [[nodiscard]] WARPSHMEM_INLINE int pe(unsigned of_rank) const {
    return team.pe_of(shape, static_cast<int>(of_rank));
  }

  /// The rank `places` after ours, for places up to size(). Members that walk the team in this
  /// order do not all press on the same peer.
  [[nodiscard]] WARPSHMEM_INLINE unsigned rank_after(unsigned places) const {
    return rank() + places < size() ? rank() + places : rank() + places - size();
  }

  /// How far a member's heap is from ours. Needs shape.all_mapped.
  [[nodiscard]] WARPSHMEM_INLINE ptrdiff_t distance_to(unsigned of_rank) const {
    ptrdiff_t distance = 0;
    routes.find_mapping(pe(of_rank), distance);
    return distance;
  }

  /// Gives every thread the count's next value. The first barrier also begins the call.
  template <class Count>
  WARPSHMEM_INLINE Count next(Count& count) const {
    group.sync();
    const Count number = count + 1;
    group.sync();
    if (group.rank() == 0) count = number;
    return number;
  }

  /// Call it after a network's code, which can then have the shape's registers.
  WARPSHMEM_INLINE void reload_shape() const { shape = team.shape; }

  Group group;
  Routes routes;
  TeamState& team;
  mutable TeamShape shape;
};

}  // namespace warpshmem
