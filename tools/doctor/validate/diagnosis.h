// What --validate makes of its measurements and of the PEs' choice of NICs. Pure functions, so that
// any cluster can be made up in a test.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace warpshmem::doctor {

/// The best that has been measured from one PE to another.
struct PairSpeed {
  int from = 0;
  int to = 0;
  double microseconds = 0;  ///< of a round trip
  double gigabytes_per_second = 0;
};

/// Names a PE with its host and its NICs.
using PeNamer = std::function<std::string(int pe)>;

/// Sentences on those of `pairs` that are much slower than the rest. All take the same kind of
/// `route`. A PE that is in most of its pairs slow is named in their place.
[[nodiscard]] std::vector<std::string> find_slow_pairs(const std::string& route,
                                                       const std::vector<PairSpeed>& pairs,
                                                       const PeNamer& name);

/// A port that a PE could use.
struct NicOption {
  std::string name;
  std::string link_layer;
  int distance = 0;  ///< from the PE's GPU, as Machine::distance() gives it
  bool is_own = false;
  int users = 0;  ///< on the node: GPUs, or without any, PEs
};

/// Why the PE should use another port than it does; empty if it should not.
[[nodiscard]] std::string find_wrong_nic(const std::vector<NicOption>& options);

}  // namespace warpshmem::doctor
