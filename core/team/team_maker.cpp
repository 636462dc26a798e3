#include "core/team/team_maker.h"

#include "core/memory/host_budget.h"
#include "core/team/team_plan.h"
#include "runtime/base/log.h"
#include "runtime/base/token.h"

namespace warpshmem {

TeamMaker::TeamMaker(Limits limits, const HeapLayout& layout, Control& control, TeamTable& table,
                     Device& device, HeapMappings& heap, Network& network)
    : limits_(limits),
      layout_(layout),
      control_(control),
      table_(table),
      device_(device),
      heap_(heap),
      network_(network) {}

char* TeamMaker::state_address(int handle) const {
  return heap_.base() + layout_.team(handle).offset;
}

void TeamMaker::install(int handle) {
  Team& team = table_.at(handle);
  char* const address = state_address(handle);
  const TeamSite site = {network_.mapping_domains(), network_.domains(), layout_.team_bytes,
                         static_cast<unsigned>(limits_.blocks)};
  const auto [state, limits, flag_bytes, tables] =
      plan_team(site, team.pes(), team.members->rank(), address);
  team.limits = limits;
  state->handle = handle;
  device_.zero(address, kTeamStateBytes + flag_bytes);
  device_.write(address, state.get(), offsetof(TeamState, roll));
  device_.write(address + offsetof(TeamState, members), state->members,
                team.pes().size() * sizeof(state->members[0]));
  if (!tables.empty()) {
    device_.write(address + kTeamStateBytes + flag_bytes, tables.data(),
                  tables.size() * sizeof(tables[0]));
  }
  const std::lock_guard lock(installed_mutex_);
  installed_.insert(handle);
}

std::set<int> TeamMaker::ever_installed() const {
  const std::lock_guard lock(installed_mutex_);
  return installed_;
}

std::vector<TeamMaker::Planned> TeamMaker::plan(std::string_view call, OobGroup& parent,
                                                std::span<const Request> requests, bool is_alone) {
  const std::vector<Bytes> all = parent.allgather(call, [&] {
    if (!is_alone) {
      throw Error(Status::invalid_value,
                  "another thread of this PE is making a team; wait for it first");
    }
    WireWriter own;
    for (const Request& request : requests) own.put(request.triplet).put(random_word());
    for (const auto& [handle, members] : table_.groups())
      own.put(static_cast<std::uint16_t>(handle));
    return own.take();
  });

  std::vector<SplitRequest> splits(all.size());
  std::vector<std::vector<std::pair<Triplet, std::uint64_t>>> asked(all.size());
  for (std::size_t rank = 0; rank < all.size(); ++rank) {
    WireReader reader(all[rank]);
    for (std::size_t i = 0; i < requests.size(); ++i) {
      const auto triplet = reader.get<Triplet>();
      asked[rank].emplace_back(triplet, reader.get<std::uint64_t>());
    }
    std::vector<bool>& taken = splits[rank].taken;
    taken.assign(NVSHMEM_TEAMS_MIN, true);
    taken.resize(static_cast<std::size_t>(limits_.handles));
    while (!reader.done()) taken.at(reader.get<std::uint16_t>()) = true;
  }

  std::vector<Planned> planned;
  for (std::size_t i = 0; i < requests.size(); ++i) {
    for (std::size_t rank = 0; rank < all.size(); ++rank)
      splits[rank].triplet = asked[rank][i].first;
    const int handle =
        assign_handles(splits, parent.pes())[static_cast<std::size_t>(parent.rank())];
    const auto [start, stride, size] = requests[i].triplet;
    // The new team's context id is the random number of its first member.
    Planned team = {
        handle, {}, asked[static_cast<std::size_t>(start)][i].second, requests[i].config};
    for (int rank = 0; handle >= 0 && rank < size; ++rank)
      team.parent_ranks.emplace_back(start + rank * stride);
    planned.push_back(std::move(team));
  }
  return planned;
}

Bytes TeamMaker::expose_memory(int handle) {
  const Segment segment = layout_.team(handle);
  if (!keys_.contains(handle)) {
    heap_.commit(segment, PageUse::library);
    Undo rollback([&] { network_.release(segment); });
    // Device code takes a team state with no members for no team.
    const TeamShape none = {};
    device_.write(state_address(handle), &none, sizeof none);
    keys_.emplace(handle, network_.expose(segment));
    rollback.dismiss();
  }
  return keys_[handle];
}

std::vector<int> TeamMaker::split(std::string_view call, OobGroup& parent,
                                  std::span<const Request> requests) {
  // Two threads would choose the same handle, and to wait for the other could deadlock the PEs.
  const std::unique_lock alone(splitting_, std::try_to_lock);
  const std::vector<Planned> planned = plan(call, parent, requests, alone.owns_lock());
  std::vector<int> handles;
  Undo registrations([&] {
    for (const int handle : handles) table_.erase(handle);
  });
  for (const Planned& team : planned) {
    if (device_.heap_kind() == HeapKind::host) {
      const bool grows = team.handle >= 0 && !keys_.contains(team.handle);
      require_host_memory(parent, call, heap_.memory(), grows ? layout_.team_bytes : 0);
    }
    // A handle's memory outlasts its teams, and each new team may have members that have not mapped
    // it.
    Undo offer;
    const std::vector<Bytes> keys = parent.allgather(call, [&] {
      if (team.handle < 0) return Bytes{};
      const std::lock_guard growing(heap_.growth_mutex());
      Bytes own = expose_memory(team.handle);
      offer = heap_.memory().offer(layout_.team(team.handle));
      return own;
    });
    handles.push_back(team.handle);
    // Once this is agreed, every member's team state is ready for its peers to write.
    parent.agree_on_status(call, [&] {
      if (team.handle < 0) return;
      const std::lock_guard growing(heap_.growth_mutex());
      std::vector<int> pes;
      for (const std::size_t rank : team.parent_ranks) {
        network_.attach(pes.emplace_back(parent.pes()[rank]), layout_.team(team.handle),
                        keys[rank]);
      }
      table_.insert(
          team.handle,
          {std::make_shared<OobGroup>(control_, team.context_id, std::move(pes)), team.config});
      install(team.handle);
      log_info(Topic::coll, "team ", team.handle, " has ", name_pes(table_.at(team.handle).pes()));
    });
  }
  registrations.dismiss();
  return handles;
}

int TeamMaker::join(const nvshmem_team_config_t& config, int size, int rank) {
  constexpr const char* kCall = "nvshmemx_team_init";
  if (size < 1 || size > control_.size() || rank < 0 || rank >= size) {
    throw Error(Status::invalid_value, "index ", rank, " of ", size,
                " is no place in a team of this job of ", control_.size(), " PEs");
  }
  // The members find each other in an allgather whose number no OOB group can reach, and are then
  // the parent of the new team.
  const Allgather call = {config.uniqueid, UINT64_MAX, size, rank, kCall};
  const std::vector<Bytes> all = control_.allgather(
      call, WireWriter().put(random_word()).put(control_.rank()).take(), Deadline::never());
  std::vector<int> pes;
  for (const Bytes& bytes : all) {
    WireReader reader(bytes);
    reader.get<std::uint64_t>();
    pes.push_back(reader.get<int>());
  }
  OobGroup founders(control_, from_wire<std::uint64_t>(all.front()), std::move(pes));
  const Request everyone = {{0, 1, size}, config};
  return split(kCall, founders, {&everyone, 1}).front();
}

void TeamMaker::destroy(int handle) {
  Team& team = table_.at(handle);
  if (handle < NVSHMEM_TEAMS_MIN) {
    throw Error(Status::invalid_value, "team ", handle, " is predefined and cannot be destroyed");
  }
  team.members->agree_on_status("nvshmem_team_destroy", [&] { device_.operations().stop(); });
  const TeamShape none = {};
  device_.write(state_address(handle), &none, sizeof none);
  table_.erase(handle);
}

}  // namespace warpshmem
