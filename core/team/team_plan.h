// Lays out a team for device code: its shape, its tree, and the uses of its scratch memory. Pure
// functions, so that any machine can be made up in a test.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "warpshmem/collectives/algorithm.h"

namespace warpshmem {

/// What is the same for all teams of a job, and on all its PEs.
struct TeamSite {
  std::span<const int> nodes;    ///< by PE; an NVLink domain counts as one
  std::span<const int> domains;  ///< likewise; see Network::domains
  std::size_t team_bytes;        ///< of a TeamState with its scratch memory
  unsigned most_blocks;          ///< of a stream's kernel; 0 on the CPU backend
};

struct TeamPlan {
  std::unique_ptr<TeamState> state;
  TeamLimits limits;
  /// Scratch memory starts with this many bytes of flags, which must be zero, and then the tables.
  std::size_t flag_bytes;
  std::vector<std::uint16_t> tables;
};

/// For the member `rank`, whose TeamState will be at `address`. A team of one needs no scratch
/// memory. Throws if a larger one has too little.
[[nodiscard]] TeamPlan plan_team(const TeamSite& site, std::span<const int> pes, int rank,
                                 char* address);

}  // namespace warpshmem
