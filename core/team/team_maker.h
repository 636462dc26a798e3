// Makes and destroys teams, with the heap memory that their collectives need.
#pragma once

#include <map>
#include <mutex>
#include <set>
#include <span>

#include "core/backend/device.h"
#include "core/routing/network.h"
#include "core/team/team_split.h"
#include "core/team/team_table.h"
#include "runtime/heap/heap_layout.h"

namespace warpshmem {

class TeamMaker {
 public:
  struct Request {
    Triplet triplet;
    nvshmem_team_config_t config;
  };

  struct Limits {
    int handles;
    int blocks;  ///< of a stream's collective; 0 on the CPU backend
  };

  TeamMaker(Limits limits, const HeapLayout& layout, Control& control, TeamTable& table,
            Device& device, HeapMappings& heap, Network& network);

  /// Gives a team in the table its TeamState. The memory must be there already.
  void install(int handle);

  /// Collective over `parent`. Makes all the requested teams or none, and gives their handles, or
  /// NVSHMEM_TEAM_INVALID for those that this PE is not in.
  [[nodiscard]] std::vector<int> split(std::string_view call, OobGroup& parent,
                                       std::span<const Request> requests);

  /// Collective over the `size` PEs that pass the same `config.uniqueid`.
  [[nodiscard]] int join(const nvshmem_team_config_t& config, int size, int rank);

  /// Collective over the team.
  void destroy(int handle);

  /// The handles whose team states have memory behind them. Any thread may ask.
  [[nodiscard]] std::set<int> ever_installed() const;

 private:
  struct Planned {
    int handle;
    std::vector<std::size_t> parent_ranks;
    std::uint64_t context_id;
    nvshmem_team_config_t config;
  };

  std::vector<Planned> plan(std::string_view call, OobGroup& parent,
                            std::span<const Request> requests, bool is_alone);
  Bytes expose_memory(int handle);
  [[nodiscard]] char* state_address(int handle) const;

  Limits limits_;
  HeapLayout layout_;
  Control& control_;
  TeamTable& table_;
  Device& device_;
  HeapMappings& heap_;
  Network& network_;
  std::map<int, Bytes> keys_;  // by handle, whose memory is kept for later teams
  std::mutex splitting_;
  mutable std::mutex installed_mutex_;
  std::set<int> installed_;
};

}  // namespace warpshmem
