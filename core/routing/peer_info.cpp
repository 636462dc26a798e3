#include "core/routing/peer_info.h"

#include <algorithm>
#include <map>
#include <set>

#include "runtime/base/log.h"
#include "runtime/base/shared_library.h"
#include "runtime/topology/host.h"

namespace warpshmem {
namespace {

using Named = std::vector<std::pair<std::string, std::string>>;

/// Everything that must be the same on all PEs, by the name that a user knows it under.
Named shared_choices(const Settings& settings, Backend backend) {
  Named choices = {
      {"the version of warpshmem", WARPSHMEM_VERSION_STRING},
      {"the backend (WARPSHMEM_BACKEND)", backend == Backend::cpu ? "cpu" : "cuda"},
      {"NVSHMEM_HEAP_KIND", settings.heap_kind == "sysmem" ? "sysmem" : "vidmem"},
      {"NVSHMEM_REMOTE_TRANSPORT", settings.remote_transport == "none" ? "none" : "libfabric"}};
  for (const SettingSpec& spec : setting_table()) {
    if (spec.agreement == SettingSpec::Agreement::same_on_all_pes) {
      choices.emplace_back(spec.name, spec.value_in(settings));
    }
  }
  return choices;
}

/// For each of `choices`, its value on every PE.
std::vector<std::vector<std::string>> read_choices(const Named& choices,
                                                   std::vector<WireReader>& infos) {
  std::vector<std::vector<std::string>> values(choices.size());
  for (WireReader& info : infos) {
    for (auto& of_choice : values) of_choice.push_back(info.get_text());
  }
  for (auto& of_choice : values) std::ranges::replace(of_choice, std::string(), "unset");
  return values;
}

std::string name_hosts_by_value(const std::vector<std::string>& values,
                                const std::vector<Place>& places) {
  constexpr std::size_t kMostValues = 8;
  std::map<std::string, std::vector<std::string>> hosts;
  for (std::size_t pe = 0; pe < values.size(); ++pe) {
    if (hosts.size() < kMostValues || hosts.contains(values[pe])) {
      hosts[values[pe]].push_back(places[pe].host);
    }
  }
  std::string lines;
  for (const auto& [value, names] : hosts) {
    lines += printable(concat("It is ", value, " on ", name_some(names), ".")) + "\n";
  }
  return lines;
}

void require_same(const std::string& name, const std::vector<std::string>& values,
                  const std::vector<Place>& places, const std::vector<int>& pes) {
  if (std::ranges::count(values, values.front()) == std::ssize(values)) return;
  throw reported_by(0,
                    Error(Status::invalid_value, "init (settings): ", name,
                          " must be the same on all PEs, but is ", name_holders(values, pes)),
                    name_hosts_by_value(values, places) +
                        "A launcher may keep variables from other hosts: pass them with `mpirun -x "
                        "NAME` or `srun --export=ALL`.");
}

std::vector<Place> read_places(std::vector<WireReader>& infos) {
  std::map<std::string, Place> next_on_node;
  std::vector<Place> places;
  for (WireReader& info : infos) {
    const Place first = {{}, static_cast<int>(next_on_node.size()), 0};
    Place& next = next_on_node.try_emplace(info.get_text(), first).first->second;
    places.push_back({info.get_text(), next.node, next.slot++});
  }
  return places;
}

/// PE 0 reports for all, so that each misspelling is reported once.
void warn_of_misspellings(std::vector<WireReader>& infos) {
  std::set<std::string> warnings;
  for (WireReader& info : infos) {
    while (!info.done()) warnings.insert(info.get_text());
  }
  for (const std::string& warning : warnings) log_warning(warning);
}

void announce(const Settings& settings) {
  if (settings.print_version || settings.debug == "version") {
    log(LogLevel::notice, concat(NVSHMEM_VENDOR_STRING, ", in ", own_file()));
  }
  if (!settings.print_settings) return;
  for (const SettingSpec& spec : setting_table()) {
    log(LogLevel::notice, concat(spec.name, "=", spec.value_in(settings), "  ", spec.help));
  }
}

}  // namespace

std::vector<int> PeerInfo::pes_where(const std::function<bool(const Place&)>& wanted) const {
  std::vector<int> pes;
  for (std::size_t pe = 0; pe < places.size(); ++pe) {
    if (wanted(places[pe])) pes.push_back(static_cast<int>(pe));
  }
  return pes;
}

PeerInfo exchange_peer_info(OobGroup& world, const Settings& settings,
                            const std::vector<std::string>& problems, bool has_device_code) {
  PeerInfo peers;
  Named choices;
  const std::vector<Bytes> all = world.allgather("init (settings)", [&] {
    std::string unreadable;
    for (const std::string& problem : problems) add_item(unreadable, ". ", problem);
    if (!unreadable.empty()) throw Error(Status::invalid_value, unreadable);
    peers.backend = choose_backend(settings, has_device_code);
    choices = shared_choices(settings, peers.backend);
    WireWriter info;
    for (const auto& [name, value] : choices) info.put_text(value);
    info.put_text(node_identity()).put_text(host_name());
    for (const std::string& warning : misspelt_settings()) info.put_text(warning);
    return info.take();
  });
  std::vector<WireReader> infos(all.begin(), all.end());
  const auto values = read_choices(choices, infos);
  peers.places = read_places(infos);
  // A misspelling is a likely reason for values to differ, so it comes first.
  if (world.rank() == 0) {
    warn_of_misspellings(infos);
    announce(settings);
  }
  for (std::size_t i = 0; i < choices.size(); ++i) {
    require_same(choices[i].first, values[i], peers.places, world.pes());
  }
  return peers;
}

}  // namespace warpshmem
