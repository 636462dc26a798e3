// A team as device code sees it: one TeamState in each member's symmetric heap, which describes the
// team and holds the flags of its collectives, and scratch memory after it. Every word that members
// share has one writer.
//
// A call's buffers are cut into stripes. Each stripe has flags and scratch memory of its own, so
// that the blocks of a stream's kernel need not wait for each other. A device call is one stripe.
#pragma once

#include "../primitives/memory.h"
#include "../state/state.h"

namespace warpshmem {

/// A team of at most this many members that all map each other's heaps is flat.
constexpr unsigned kMostFlat = 16;
constexpr unsigned kMostStripes = 64;
/// Those of a team that is not flat, whose stripes have more flags.
constexpr unsigned kMostTreeStripes = 16;

/// The first level of a team's tree joins the members of a node. Each later one joins two or three
/// groups of the level below, and a job's 32768 PEs need 15 of those.
constexpr unsigned kMostLevels = 16;
constexpr unsigned kMostInNode = 128;
constexpr unsigned kMostPartners = kMostInNode + 3 * (kMostLevels - 1);

/// Sixteen bytes, so that one load starts a collective.
struct alignas(16) TeamShape {
  int32_t size;  ///< 0 if the handle names no team
  int32_t rank;
  uint16_t first_pe;
  uint16_t stride;  ///< 0 if the members are not evenly spaced, and listed in TeamState::members
  uint8_t levels;
  bool is_flat;
};
static_assert(sizeof(TeamShape) == 16);

/// A flag word holds the number of an exchange above this many bits of news.
constexpr unsigned kNewsBits = 48;
constexpr uint64_t kNewsMask = (uint64_t{1} << kNewsBits) - 1;

/// What a member of a flat team tells each member in an exchange, as four flag words.
struct alignas(32) MemberFlag {
  Vector call;     ///< its Signature
  Vector buffers;  ///< the heap offsets of its destination and its source
};

/// The counts are in device memory so that a captured stream call can be replayed.
struct alignas(128) Stripe {
  uint32_t turn;                    ///< of a flat team; see Turn
  uint16_t exchanges[kMostLevels];  ///< that each level of the tree has begun
  Signature call;                   ///< these two tell the watchdog what is under way
  uint32_t message_peer;            ///< a rank plus 1, or 0
  uint32_t is_parked;               ///< see the library's crew.h
  alignas(8) char cursor[64];
  alignas(128) uint32_t is_locked;  ///< apart, since an atomic evicts its line from the L1 cache
  alignas(128) MemberFlag flags[2][kMostFlat];
};

/// A range of the units that a piece of a call divides into, one for each member (see tree.h).
struct Units {
  uint16_t first;
  uint16_t end;
};

struct Partner {
  uint16_t pe;
  uint16_t first_position;  ///< of the members below it, in the order of the tree's leaves
  Units part;               ///< what it owns; if it is no owner, what is meant for those below it
};

/// The members that one member exchanges data with at one level. Only the first `owners` of them go
/// on to the next level. Offsets are within a stripe's scratch memory.
struct Level {
  uint8_t size;
  uint8_t place;  ///< of this member
  uint8_t owners;
  bool is_top;
  uint16_t first_partner;  ///< also the index of its first flag
  uint16_t end_position;
  uint32_t slot_bytes;  ///< with the slot's header
  uint32_t inbox;
  uint32_t outbox;
};

struct alignas(16) Tree {
  char* scratch;
  const uint16_t* rank_of_unit;  ///< these two tables are the identity if there is one level
  const uint16_t* position_of_rank;
  uint32_t stripe_bytes;
  uint32_t unit_bytes;   ///< the most
  uint32_t whole_bytes;  ///< the most that goes up the levels without being split
  uint16_t widest_part;  ///< in units, at the first level; all of them if that is the top
  uint16_t own_unit;
  uint16_t flags_in_row;
  uint16_t stripes;
  Level levels[kMostLevels];
  Partner partners[kMostPartners];
};

/// One member's end of a pair's two FIFOs, on one strand (see messages.h). It counts pieces.
struct alignas(32) Pair {
  uint64_t arrived;
  uint64_t credit;  ///< those that the peer has taken, above those that it is ready for
  uint32_t sent;
  uint32_t taken;
  uint64_t granted;  ///< the last credit that we gave
};

struct Pairs {
  Pair* ends;  ///< `strands` for each member
  char* scratch;
  uint32_t slot_bytes;  ///< with the slot's header
  uint16_t strands;     ///< the stripes that one message can be spread over
  uint16_t stripes;     ///< a multiple of that
};

/// An inbox has two planes, each of which holds half of every vector of payload.
constexpr unsigned kPlaneBytes = 64 << 10;

/// Those of the device call that is crossing the tree.
struct DeviceArguments {
  void* destination;
  const void* source;
  size_t count;
};

/// The heap offsets that have multicast addresses. It is empty without a multicast object.
struct MulticastRange {
  ptrdiff_t distance;  ///< from a symmetric address to its multicast address
  size_t start;
  size_t end;

  /// Null if it has none.
  [[nodiscard]] WARPSHMEM_INLINE void* address_for(const void* symmetric, const void* heap) const {
    const size_t offset = address_bits(symmetric) - address_bits(heap);
    return offset >= start && offset < end ? advance(const_cast<void*>(symmetric), distance)
                                           : nullptr;
  }
};

struct TeamState {
  TeamShape shape;
  int32_t handle;
  bool is_whole_domain;  ///< it has the members of NVSHMEM_TEAM_SHARED, and so its multicast object
  Pairs pairs;
  Tree tree;
  alignas(128) uint32_t roll;  ///< see the library's crew.h
  DeviceArguments arguments;
  Stripe stripes[kMostStripes];
  uint64_t tree_flags[kMostTreeStripes * 2 * kMostPartners];
  alignas(128) char first_inboxes[2][2][kPlaneBytes];
  uint16_t members[NVSHMEMX_PE_ANY];
  MulticastRange multicast;  ///< only in NVSHMEM_TEAM_SHARED

  /// Takes the shape as an argument, so that a caller can keep it in registers.
  [[nodiscard]] WARPSHMEM_INLINE int pe_of(const TeamShape& own_shape, int rank) const {
    return own_shape.stride == 0 ? members[rank] : own_shape.first_pe + rank * own_shape.stride;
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

/// A team's scratch memory starts this far into its part of the heap.
constexpr size_t kTeamStateBytes = size_t{512} << 10;
static_assert(sizeof(TeamState) <= kTeamStateBytes);

WARPSHMEM_INLINE TeamState& team_state(const DeviceState& state, int handle) {
  return *reinterpret_cast<TeamState*>(state.team_address(handle));
}

/// `handle` names a team.
WARPSHMEM_INLINE void* multicast_address(const DeviceState& state, int handle,
                                         const void* symmetric) {
  if (!team_state(state, handle).is_whole_domain) return nullptr;
  return team_state(state, NVSHMEM_TEAM_SHARED).multicast.address_for(symmetric, state.heap);
}

}  // namespace warpshmem
