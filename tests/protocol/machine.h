// A made-up machine in one process: each PE is a group of threads, and a slot of one mapping.
#pragma once

#include <functional>
#include <memory>
#include <ostream>
#include <string>
#include <vector>

#include "tests/protocol/test_router.h"
#include "warpshmem/api/caller.h"

namespace warpshmem::testing {

/// The handle of the machine's one team.
constexpr int kTeam = 0;

struct Layout {
  std::string name;
  std::vector<int> nodes;                   ///< by PE
  std::vector<unsigned> group_sizes = {1};  ///< by rank, repeating
  std::vector<int> team = {};               ///< its PEs by rank; empty for all, in order
};

inline std::ostream& operator<<(std::ostream& stream, const Layout& layout) {
  return stream << layout.name;
}

/// The nodes of PEs that are numbered node by node.
std::vector<int> nodes_of_sizes(const std::vector<int>& sizes);
std::vector<int> equal_nodes(int nodes, int pes_per_node);

/// What one thread of a PE knows.
struct Pe {
  int id;
  int rank;
  char* data;  ///< Machine::kDataBytes of symmetric memory, zero at first
  ThreadGroup group;
  TestRouter routes;

  [[nodiscard]] bool is_first_thread() const { return group.rank() == 0; }
  [[nodiscard]] bool is_last_thread() const { return group.rank() == group.size() - 1; }
  [[nodiscard]] Caller<ThreadGroup, TestRouter> as_group() const { return {group, routes}; }
  [[nodiscard]] Caller<ThreadGroup, TestRouter> as_thread() const { return {{}, routes}; }

  /// Caller::collective, compiled once.
  int collective(const Collective& call) const;
  /// A collective by messages, up to the most that a stream sends so.
  void collective_by_messages(const Collective& call) const;
  /// A bulk collective as a stream runs it, with each thread playing some of `shares` blocks.
  void collective_in_shares(const Collective& call, unsigned shares) const;
};

class Machine {
 public:
  static constexpr std::size_t kDataBytes = std::size_t{2} << 20;

  explicit Machine(Layout layout, Release release = Release::kept);
  Machine(const Machine&) = delete;
  Machine& operator=(const Machine&) = delete;
  ~Machine();

  /// Runs `program` on every thread of every member. The protocols' waits cannot be interrupted, so
  /// at its deadline this ends the process.
  void run(const std::function<void(const Pe&)>& program);

  [[nodiscard]] const std::vector<int>& members() const { return layout_.team; }
  [[nodiscard]] TeamState& team(int pe) const;
  [[nodiscard]] char* data(int pe) const;
  [[nodiscard]] std::size_t network_messages_from(int pe) const;

 private:
  static constexpr std::size_t kHeapBytes = kTeamStateBytes + kDataBytes;

  void describe_pe(std::size_t pe);

  Layout layout_;
  Release release_;
  char* heaps_;
  std::vector<DeviceState> states_;
  std::vector<std::vector<PeerRoute>> routes_;
  std::unique_ptr<FakeNetwork> network_;
};

}  // namespace warpshmem::testing
