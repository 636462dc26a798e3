// What lies where in a PE's heap. Offsets are the same on all PEs.
//
//   route table, page table, test words | team states | allocations | registered buffers
//
// Memory is committed to each part only as it is used.
#pragma once

#include "runtime/heap/heap_memory.h"
#include "warpshmem/collectives/team.h"

namespace warpshmem {

struct HeapLayout {
  static constexpr std::size_t kRouteTable = 0;
  /// The kernels' copy of the HeapPageTable.
  static constexpr std::size_t kPageTable = NVSHMEMX_PE_ANY * sizeof(PeerRoute);
  /// A word for each PE, which that PE writes in the self-test of P2P. Nothing else is ever put
  /// here, since a bad link may deliver a word late.
  static constexpr std::size_t kTestWords = kHeapPage - NVSHMEMX_PE_ANY * sizeof(std::uint64_t);
  static constexpr std::size_t kAbortFlag = kTestWords - 128;  ///< that of kernels
  static constexpr std::size_t kTeams = kHeapPage;
  /// Committed at init: the route table and the predefined teams.
  static constexpr Segment kFirstSegment = {0, kTeams + kHeapPage};

  /// The most that the page table has room for, with as much again for registered buffers.
  static constexpr std::size_t kMostLimit = std::size_t{4} << 40;

  /// `limit` is the most that the program's allocations may take.
  HeapLayout(int max_teams, std::size_t limit, bool takes_buffers)
      : allocations{kTeams +
                        round_up(static_cast<std::size_t>(max_teams) * kTeamStateBytes, kHeapPage),
                    round_up(smaller(limit, kMostLimit), kHeapPage)},
        buffers{allocations.end(), takes_buffers ? allocations.bytes : 0} {}

  /// The page that holds a team's state.
  [[nodiscard]] static Segment team_page(int handle) {
    return {kTeams + static_cast<std::size_t>(handle) * kTeamStateBytes / kHeapPage * kHeapPage,
            kHeapPage};
  }

  [[nodiscard]] std::size_t span() const { return buffers.end(); }

  Segment allocations;
  Segment buffers;
};

// The span, with 1 TiB for the teams, in pages of two bits.
static_assert((2 * HeapLayout::kMostLimit + (std::size_t{1} << 40)) / kHeapPage / 4 <=
              HeapLayout::kAbortFlag - HeapLayout::kPageTable);
static_assert((NVSHMEMX_TEAM_SAME_MYPE_NODE + 1) * kTeamStateBytes <= kHeapPage);

}  // namespace warpshmem
