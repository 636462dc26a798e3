#include "tools/doctor/validate/findings.h"

#include <algorithm>
#include <set>

#include "runtime/base/log.h"
#include "runtime/topology/machine.h"
#include "tools/doctor/validate/pairing.h"

namespace warpshmem::doctor {
namespace {

constexpr std::size_t kMostPairsListed = kMostDistances * (kMostDistances + 1);

Json spread_of(const std::vector<PairSpeed>& pairs, double PairSpeed::* figure) {
  std::vector<double> values;
  values.reserve(pairs.size());
  for (const PairSpeed& pair : pairs) values.push_back(pair.*figure);
  std::sort(values.begin(), values.end());
  return {
      {"least", values.front()}, {"median", values[values.size() / 2]}, {"most", values.back()}};
}

/// The proxy names only the device.
bool names_port(const std::vector<std::string>& nics, const std::string& port) {
  return std::ranges::any_of(
      nics, [&](const std::string& nic) { return port == nic || port.starts_with(nic + ":"); });
}

}  // namespace

Findings::Findings(OobGroup& world, const Network& network, const Json& host, int gpu)
    : network_(network) {
  const auto own_end = [&] {
    WireWriter end;
    end.put_text(host_name());
    end.put_text(gpu < 0 ? "" : text_of(host.at(kGpus.key).at("devices").at(gpu).at("uuid")));
    for (const std::string& nic : network.nics()) end.put_text(nic);
    return end.take();
  };
  for (const Bytes& bytes : world.allgather("the doctor's list of NICs", own_end)) {
    WireReader reader(bytes);
    End& end = ends_.emplace_back(End{reader.get_text(), reader.get_text(), {}});
    while (!reader.done()) end.nics.push_back(reader.get_text());
  }
  const std::vector<Bytes> objections = world.allgather("the doctor's check of NICs", [&] {
    return WireWriter().put_text(find_wrong_nic(nic_options(world.rank(), host, gpu))).take();
  });
  std::map<std::string, std::vector<int>> pes_by_objection;
  for (int pe = 0; const Bytes& text : objections) {
    pes_by_objection[WireReader(text).get_text()].push_back(pe++);
  }
  pes_by_objection.erase("");
  for (const auto& [objection, pes] : pes_by_objection) {
    std::vector<std::string> hosts;
    for (const int pe : pes) hosts.push_back(end_of(pe).host);
    wrong_nics_.push_back(concat(pes.size() == 1 ? "" : "each of ", name_pes(pes), " on ",
                                 name_some(hosts), " ", objection));
  }
}

bool Findings::share_a_node(int one, int other) const {
  const std::vector<int>& nodes = network_.nodes();
  return nodes[static_cast<std::size_t>(one)] == nodes[static_cast<std::size_t>(other)];
}

std::vector<NicOption> Findings::nic_options(int me, const Json& host, int gpu) const {
  std::optional<PciAddress> gpu_address;
  if (gpu >= 0) gpu_address = parse_pci(host.at(kGpus.key).at("devices").at(gpu).at("pci"));
  const Machine machine;
  std::vector<NicOption> options;
  for (const Json& port : host.at(kNics.key).value("ports", Json::array())) {
    if (end_of(me).nics.empty() || !text_of(port.at("defect")).empty()) continue;
    const std::string name = port.at("name");
    std::set<std::string> users;
    for (int pe = 0; pe < std::ssize(ends_); ++pe) {
      if (!share_a_node(me, pe) || !names_port(end_of(pe).nics, name)) continue;
      users.insert(gpu < 0 ? concat(pe) : end_of(pe).gpu);
    }
    options.push_back({name, port.at("link"),
                       machine.distance(parse_pci(port.at("pci")), gpu_address),
                       names_port(end_of(me).nics, name), static_cast<int>(users.size())});
  }
  return options;
}

std::string Findings::name_pe(int pe) const {
  const End& end = end_of(pe);
  return concat("PE ", pe, " (", end.host, end.nics.empty() ? "" : ", " + list_of(end.nics), ")");
}

void Findings::add_fault(const std::string& kind, int pe, const std::string& details) {
  std::vector<int>& pes = faults_.try_emplace(kind, Faults{details, {}}).first->second.pes;
  const auto place = std::ranges::lower_bound(pes, pe);
  if (place == pes.end() || *place != pe) pes.insert(place, pe);
}

void Findings::add_speed(TransportId transport, const PairSpeed& speed) {
  const std::string& gpu = end_of(speed.from).gpu;
  const char* const reach = !share_a_node(speed.from, speed.to)           ? " between nodes"
                            : !gpu.empty() && gpu == end_of(speed.to).gpu ? " within a GPU"
                                                                          : " within a node";
  PairSpeed& best = speeds_[concat(network_.name_of(transport), reach)]
                        .try_emplace({speed.from, speed.to}, speed)
                        .first->second;
  best.microseconds = std::min(best.microseconds, speed.microseconds);
  best.gigabytes_per_second = std::max(best.gigabytes_per_second, speed.gigabytes_per_second);
}

std::vector<std::string> Findings::errors() const {
  std::vector<std::string> sentences;
  sentences.reserve(faults_.size());
  for (const auto& [kind, faults] : faults_) {
    sentences.push_back(
        concat(kind, ", as found by ", name_pes(faults.pes), "; first ", faults.first));
  }
  return sentences;
}

Json Findings::summary() const {
  Json summary = {{"routes", Json::array()}, {"pairs", Json::array()}};
  std::vector<std::string> findings = wrong_nics_;
  for (const auto& [route, of_pairs] : speeds_) {
    std::vector<PairSpeed> pairs;
    for (const auto& [ends, speed] : of_pairs) {
      pairs.push_back(speed);
      if (ends_.size() * (ends_.size() - 1) > kMostPairsListed) continue;
      summary["pairs"].push_back({{"from", speed.from},
                                  {"to", speed.to},
                                  {"route", route},
                                  {"microseconds", speed.microseconds},
                                  {"gigabytes_per_second", speed.gigabytes_per_second}});
    }
    summary["routes"].push_back(
        {{"route", route},
         {"pairs", pairs.size()},
         {"microseconds", spread_of(pairs, &PairSpeed::microseconds)},
         {"gigabytes_per_second", spread_of(pairs, &PairSpeed::gigabytes_per_second)}});
    for (std::string& text : find_slow_pairs(route, pairs, [&](int pe) { return name_pe(pe); })) {
      findings.push_back(std::move(text));
    }
  }
  Tally nics;
  for (int pe = 0; pe < std::ssize(ends_); ++pe) {
    if (!end_of(pe).nics.empty()) nics.add({{"names", end_of(pe).nics}}, {pe});
  }
  summary["nics"] = nics.list("pes");
  summary["findings"] = findings;
  return summary;
}

}  // namespace warpshmem::doctor
