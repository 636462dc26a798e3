// Lays out a team for device code: its shape, and each member's steps in the logarithmic
// algorithms. Pure functions, so that any machine can be made up in a test.
#pragma once

#include <span>
#include <vector>

#include "warpshmem/collectives/team.h"

namespace warpshmem {

/// The steps of the member `rank`; none for a flat team. `domains` is indexed by PE.
///
/// Members of one load/store domain form clusters. Each cluster's first member gathers from the
/// others, these leaders combine by recursive doubling, and each then answers its cluster. So only
/// leaders cross the network, and each sends about log2(clusters) messages there.
[[nodiscard]] std::vector<Step> plan_steps(std::span<const int> pes, int rank,
                                           std::span<const int> domains);

/// Fills in a zeroed TeamState for the member `rank`.
void describe_team(TeamState& state, std::span<const int> pes, int rank,
                   std::span<const int> domains);

}  // namespace warpshmem
