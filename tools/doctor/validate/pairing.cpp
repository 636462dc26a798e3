#include "tools/doctor/validate/pairing.h"

#include <set>

namespace warpshmem::doctor {

std::vector<int> distances_by_merit(int pes) {
  if (pes == 1) return {0};
  std::vector<int> distances;
  std::vector<bool> is_listed(static_cast<std::size_t>(pes));
  const auto list = [&](int distance) {
    if (!is_listed[static_cast<std::size_t>(distance)]) distances.push_back(distance);
    is_listed[static_cast<std::size_t>(distance)] = true;
  };
  for (const int distance : {1, pes - 1, pes / 2}) list(distance);
  for (int distance = 2; distance < pes; distance *= 2) list(distance);
  for (int distance = 3; distance < pes; ++distance) list(distance);
  return distances;
}

std::vector<int> first_of_each_kind(const std::vector<int>& distances,
                                    const std::function<int(int distance)>& kind_at) {
  std::set<int> kinds;
  std::vector<int> firsts;
  for (const int distance : distances) {
    if (kinds.insert(kind_at(distance)).second) firsts.push_back(distance);
  }
  return firsts;
}

}  // namespace warpshmem::doctor
