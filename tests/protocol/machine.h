// A made-up machine in one process: each PE is a group of threads, and a slot of one mapping.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "core/collectives/work.h"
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
  std::vector<int> domains = {};            ///< by PE; empty if each node is one
  unsigned most_blocks = 4;
  std::size_t scratch_bytes = 512 << 10;  ///< little, so that short calls have several pieces
};

inline std::ostream& operator<<(std::ostream& stream, const Layout& layout) {
  return stream << layout.name;
}

/// The nodes of PEs that are numbered node by node.
std::vector<int> nodes_of_sizes(const std::vector<int>& sizes);
std::vector<int> equal_nodes(int nodes, int pes_per_node);

/// Who makes a collective call.
enum class Player : std::uint8_t {
  program_block,   ///< the PE's group, as a device call
  program_thread,  ///< its first thread, likewise
  cpu,             ///< its first thread, which plays all the stripes, as the CPU backend does
  blocks,          ///< a thread for each stripe, as a stream's kernel
  one_block,  ///< the group as each block in turn, which parks at once: a GPU with room for one
};

/// What one thread of a PE knows.
struct Pe {
  int id;
  int rank;
  char* data;  ///< Machine::kDataBytes of symmetric memory, zero at first
  ThreadGroup group;
  TestRouter routes;
  TeamLimits limits;

  [[nodiscard]] bool is_first_thread() const { return group.rank() == 0; }
  [[nodiscard]] bool is_last_thread() const { return group.rank() == group.size() - 1; }
  [[nodiscard]] Caller<ThreadGroup, TestRouter> as_group() const { return {group, routes}; }
  [[nodiscard]] Caller<ThreadGroup, TestRouter> as_thread() const { return {{}, routes}; }

  /// The whole group calls these. They are compiled once.
  int collective(const Collective& call, Player player = Player::program_block) const;
  void run(const CollectiveWork& work, Player player) const;
  void run(const MessageWork& work, Player player) const;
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

  /// The same for one thread on each member, until one of them ends the job. Gives its report, or
  /// nothing if all return.
  std::optional<std::string> run_to_error(const std::function<void(const Pe&)>& program);

  [[nodiscard]] const Layout& layout() const { return layout_; }
  [[nodiscard]] const TeamLimits& limits() const { return limits_[members().front()]; }
  [[nodiscard]] const std::vector<int>& members() const { return layout_.team; }
  [[nodiscard]] TeamState& team(int pe) const;
  [[nodiscard]] char* data(int pe) const;
  [[nodiscard]] FakeNetwork::Traffic traffic_from(int pe) const;

 private:
  [[nodiscard]] std::size_t team_bytes() const { return kTeamStateBytes + layout_.scratch_bytes; }
  [[nodiscard]] std::size_t heap_bytes() const { return team_bytes() + kDataBytes; }
  void describe_pe(std::size_t pe);
  void install_team(int pe, int rank);

  Layout layout_;
  Release release_;
  char* heaps_;
  std::vector<DeviceState> states_;
  std::vector<std::vector<PeerRoute>> routes_;
  std::vector<TeamLimits> limits_;
  std::vector<Reports> reports_;
  std::uint32_t is_aborted_ = 0;
  AbortFlag abort_flag_ = {&is_aborted_, 0};
  std::unique_ptr<FakeNetwork> network_;
};

}  // namespace warpshmem::testing
