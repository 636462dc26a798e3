// What lies where in a PE's heap. Offsets are the same on all PEs.
//
//   route table, page table, regions, test words | teams | allocations | registered buffers
//
// Memory is committed to each part only as it is used.
#pragma once

#include "runtime/heap/heap_memory.h"
#include "warpshmem/collectives/team.h"
#include "warpshmem/operations/regions.h"

namespace warpshmem {

struct HeapLayout {
  static constexpr std::size_t kRouteTable = 0;
  /// The kernels' copy of the HeapPageTable.
  static constexpr std::size_t kPageTable = NVSHMEMX_PE_ANY * sizeof(PeerRoute);
  /// A word for each PE, which that PE writes in the self-test of P2P. Nothing else is ever put
  /// here, since a bad link may deliver a word late.
  static constexpr std::size_t kTestWords = kHeapPage - NVSHMEMX_PE_ANY * sizeof(std::uint64_t);
  static constexpr std::size_t kAbortFlag = kTestWords - 128;      ///< that of kernels
  static constexpr std::size_t kWindowsRevoked = kAbortFlag + 64;  ///< WindowPart::is_revoked
  static constexpr std::size_t kTeams = kHeapPage;
  static constexpr std::size_t kMostTeamBytes = std::size_t{128} << 20;

  /// The most that the page table has room for, with as much again for registered buffers.
  static constexpr std::size_t kMostLimit = std::size_t{4} << 40;

  /// `limit` is the most that the program's allocations may take. Each team has `team_bytes`, in
  /// whole pages.
  HeapLayout(int team_handles, std::size_t bytes_of_team, std::size_t limit, bool takes_buffers)
      : team_bytes(bytes_of_team),
        allocations{team(team_handles).offset, round_up(smaller(limit, kMostLimit), kHeapPage)},
        buffers{allocations.end(), takes_buffers ? allocations.bytes : 0} {}

  /// A team's state and its scratch memory.
  [[nodiscard]] Segment team(int handle) const {
    return {kTeams + team_slot(handle) * team_bytes, team_bytes};
  }

  /// Committed at init: the tables and the predefined teams. In a job of one node, the last of
  /// those has one member, and needs no scratch memory.
  [[nodiscard]] Segment first_segment(bool is_one_node) const {
    const Segment last = team(NVSHMEMX_TEAM_SAME_MYPE_NODE);
    return {0, last.offset + (is_one_node ? kHeapPage : last.bytes)};
  }

  [[nodiscard]] std::size_t span() const { return buffers.end(); }

  std::size_t team_bytes;
  Segment allocations;
  Segment buffers;
};

// The span, with 1 TiB for the teams, in pages of two bits.
static_assert((2 * HeapLayout::kMostLimit + (std::size_t{1} << 40)) / kHeapPage / 4 <=
              RegionTable::kHeapOffset - HeapLayout::kPageTable);
static_assert(RegionTable::kHeapOffset + sizeof(RegionTable) <= HeapLayout::kAbortFlag);
static_assert(kTeamStateBytes < kHeapPage);

}  // namespace warpshmem
