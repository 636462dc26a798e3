// Which transports can serve which pairs of PEs, and the routes that follow. Pure functions of what
// the PEs report, so that all reach the same result and any machine can be made up in a test.
#pragma once

#include <span>
#include <vector>

#include "runtime/base/wire.h"
#include "warpshmem/state/state.h"

namespace warpshmem {

/// One bit for each TransportId. A lower id is preferred.
using TransportSet = std::uint8_t;

[[nodiscard]] constexpr TransportSet set_of(TransportId id) {
  return static_cast<TransportSet>(1U << static_cast<unsigned>(id));
}

[[nodiscard]] TransportId best_of(TransportSet transports);

struct Ability {
  TransportSet data = 0;
  TransportSet atomics = 0;

  bool operator==(const Ability&) const = default;
};

class ReachMap {
 public:
  /// One PE's abilities towards every PE, as runs: their number follows the machine's structure
  /// and not the job's size.
  [[nodiscard]] static Bytes encode(std::span<const Ability> towards);

  explicit ReachMap(const std::vector<Bytes>& encoded);

  /// What `from` says that it can do.
  [[nodiscard]] Ability of(int from, int to) const;

  /// What both ends can do.
  [[nodiscard]] Ability between(int a, int b) const;

  /// Whether every PE says that it can do everything towards every other.
  [[nodiscard]] bool is_complete() const;

  /// The transport for the atomics of `from` on the heap of `to`, given `to`'s domain.
  [[nodiscard]] TransportId atomic_route(int from, int to, TransportId domain) const;

  /// The best transport by which every PE can do atomics on the heap of `pe`, or `none`.
  [[nodiscard]] TransportId atomic_domain(int pe) const;

  /// Numbers the load/store domains, whose PEs all map each other's heaps. `nodes` is by PE.
  [[nodiscard]] std::vector<int> domains(std::span<const int> nodes) const;

 private:
  struct Run {
    int end;
    Ability ability;
  };

  std::vector<std::vector<Run>> runs_;
};

}  // namespace warpshmem
