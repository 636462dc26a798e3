// What a split of a team comes to, given what every member of the parent asked for. Each PE
// computes the whole outcome, so that a split that fails, fails on all alike.
#pragma once

#include <compare>
#include <span>
#include <vector>

namespace warpshmem {

/// Ranks of the parent team. The stride may be negative, and 0 for one member.
struct Triplet {
  int start = 0;
  int stride = 1;
  int size = 0;

  auto operator<=>(const Triplet&) const = default;

  [[nodiscard]] bool fits(int parent_size) const;
  /// For a triplet that fits.
  [[nodiscard]] bool contains(int rank) const;
};

/// One PE's part in a split. PEs may ask for different triplets, which makes disjoint teams.
struct SplitRequest {
  Triplet triplet;
  std::vector<bool> taken;  ///< by team handle
};

/// For each rank of the parent, the handle of its new team, or -1 if it is not in the triplet that
/// it asked for. Marks the handles as taken. `parent_pes` serves the messages.
[[nodiscard]] std::vector<int> assign_handles(std::span<SplitRequest> requests,
                                              const std::vector<int>& parent_pes);

}  // namespace warpshmem
