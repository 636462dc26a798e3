// What lies where in a PE's heap. Offsets are the same on all PEs.
//
//   route table, bounds, test words | team blocks | the program's allocations | buffers taken in
//   from the program
//
// Memory is put behind each part only as it is used.
#pragma once

#include "runtime/heap/heap_memory.h"
#include "warpshmem/collectives/team.h"

namespace warpshmem {

struct HeapLayout {
  static constexpr std::size_t kRouteTable = 0;
  /// A word for each PE, which that PE writes in the self-test of P2P. Nothing else is ever put
  /// here, since a bad link may deliver a word late.
  static constexpr std::size_t kTestWords = kHeapPage - NVSHMEMX_PE_ANY * sizeof(std::uint64_t);
  static constexpr std::size_t kTeams = kHeapPage;
  /// Backed at init: the route table and the predefined teams.
  static constexpr Segment kFirstSegment = {0, kTeams + kHeapPage};

  /// `limit` is the most that the program's allocations may take.
  HeapLayout(int max_teams, std::size_t limit, bool takes_buffers)
      : allocations{kTeams +
                        round_up(static_cast<std::size_t>(max_teams) * kTeamStateBytes, kHeapPage),
                    round_up(limit, kHeapPage)},
        buffers{allocations.end(), takes_buffers ? allocations.bytes : 0} {}

  /// The page that holds a team's block.
  [[nodiscard]] static Segment team_page(int handle) {
    return {kTeams + static_cast<std::size_t>(handle) * kTeamStateBytes / kHeapPage * kHeapPage,
            kHeapPage};
  }

  [[nodiscard]] std::size_t span() const { return buffers.end(); }

  Segment allocations;
  Segment buffers;
};

static_assert(NVSHMEMX_PE_ANY * sizeof(PeerRoute) <= HeapBounds::kOffset);
static_assert(HeapBounds::kOffset + sizeof(HeapBounds) <= HeapLayout::kTestWords);
static_assert((NVSHMEMX_TEAM_SAME_MYPE_NODE + 1) * kTeamStateBytes <= kHeapPage);

}  // namespace warpshmem
