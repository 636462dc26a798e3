// The teams that this PE is in, as the host knows them. A team's handle is the same on all its
// members; teams with no member in common may share one.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "runtime/control/oob_group.h"
#include "warpshmem/collectives/algorithm.h"

namespace warpshmem {

/// What a team has where its maker's mask names nothing: no contexts, as in OpenSHMEM.
constexpr nvshmem_team_config_t kDefaultTeamConfig = [] {
  nvshmem_team_config_t config = NVSHMEM_TEAM_CONFIG_INITIALIZER;
  config.num_contexts = 0;
  return config;
}();

struct Team {
  std::shared_ptr<OobGroup> members;
  nvshmem_team_config_t config = kDefaultTeamConfig;
  TeamLimits limits = {};  ///< set once the team has its TeamState

  [[nodiscard]] const std::vector<int>& pes() const { return members->pes(); }
};

/// Any thread may call. A team that has been found stays in place until it is erased.
class TeamTable {
 public:
  void insert(int handle, Team team) {
    const std::lock_guard lock(mutex_);
    teams_[handle] = std::move(team);
  }
  void insert_predefined(Control& control, int handle, std::vector<int> pes) {
    // The first member tells apart teams that share a predefined handle. The world's id is 0.
    const auto context_id =
        static_cast<std::uint64_t>(handle) << 32 | static_cast<std::uint64_t>(pes.front());
    insert(handle, {std::make_shared<OobGroup>(control, context_id, std::move(pes))});
  }
  void erase(int handle) {
    const std::lock_guard lock(mutex_);
    teams_.erase(handle);
  }

  /// Null if `handle` names no team.
  [[nodiscard]] Team* find(int handle) {
    const std::lock_guard lock(mutex_);
    const auto found =
        teams_.find(team_slot(handle) == NVSHMEM_TEAM_SHARED ? NVSHMEM_TEAM_SHARED : handle);
    return found == teams_.end() ? nullptr : &found->second;
  }

  [[nodiscard]] Team& at(int handle) {
    if (Team* team = find(handle)) return *team;
    throw Error(Status::invalid_value,
                handle == NVSHMEM_TEAM_INVALID ? "NVSHMEM_TEAM_INVALID" : concat(handle),
                " is not a team of this PE");
  }

  /// By handle, each under one of its names.
  [[nodiscard]] std::map<int, std::shared_ptr<OobGroup>> groups() const {
    const std::lock_guard lock(mutex_);
    std::map<int, std::shared_ptr<OobGroup>> all;
    for (const auto& [handle, team] : teams_) all.emplace(handle, team.members);
    return all;
  }

 private:
  mutable std::mutex mutex_;
  std::map<int, Team> teams_;
};

}  // namespace warpshmem
