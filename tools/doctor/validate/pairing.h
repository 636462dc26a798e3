// Which pairs of PEs --validate tries. In a step every PE sends to the one at some distance after
// it, in a ring of all PEs, so a step takes as long in a large job as in a small one.
#pragma once

#include <functional>
#include <vector>

namespace warpshmem::doctor {

/// With no more PEs than one above this, every pair is tried.
inline constexpr int kMostDistances = 32;

/// Every distance of a job, the most telling first: to both neighbours, across the job, and then
/// the powers of two, which cross each level of switches. A job of one PE has only 0.
[[nodiscard]] std::vector<int> distances_by_merit(int pes);

/// The first of `distances` for each value that `kind_at` gives.
[[nodiscard]] std::vector<int> first_of_each_kind(const std::vector<int>& distances,
                                                  const std::function<int(int distance)>& kind_at);

}  // namespace warpshmem::doctor
