#include "core/routing/reach_map.h"

#include <algorithm>
#include <bit>
#include <map>

namespace warpshmem {

TransportId best_of(TransportSet transports) {
  return transports == 0 ? TransportId::none
                         : static_cast<TransportId>(std::countr_zero(transports));
}

Bytes ReachMap::encode(std::span<const Ability> towards) {
  WireWriter writer;
  for (std::size_t pe = 0; pe < towards.size(); ++pe) {
    if (pe + 1 < towards.size() && towards[pe + 1] == towards[pe]) continue;
    writer.put(static_cast<int>(pe + 1)).put(towards[pe]);
  }
  return writer.take();
}

ReachMap::ReachMap(const std::vector<Bytes>& encoded) {
  for (const Bytes& bytes : encoded) {
    std::vector<Run>& runs = runs_.emplace_back();
    for (WireReader reader(bytes); !reader.done();)
      runs.push_back({reader.get<int>(), reader.get<Ability>()});
  }
}

Ability ReachMap::of(int from, int to) const {
  const std::vector<Run>& runs = runs_[static_cast<std::size_t>(from)];
  const auto run = std::ranges::upper_bound(runs, to, {}, &Run::end);
  return run == runs.end() ? Ability{} : run->ability;
}

Ability ReachMap::between(int a, int b) const {
  const Ability there = of(a, b);
  const Ability back = of(b, a);
  const auto data = static_cast<TransportSet>(there.data & back.data);
  return {data, static_cast<TransportSet>(there.atomics & back.atomics & data)};
}

bool ReachMap::is_complete() const {
  return std::ranges::all_of(runs_, [](const std::vector<Run>& runs) {
    return std::ranges::all_of(
        runs, [](const Run& run) { return (run.ability.data & run.ability.atomics) != 0; });
  });
}

TransportId ReachMap::atomic_domain(int pe) const {
  TransportSet common = 0xff;
  for (int other = 0; other < std::ssize(runs_); ++other) common &= between(other, pe).atomics;
  return best_of(common);
}

TransportId ReachMap::atomic_route(int from, int to, TransportId domain) const {
  // With no transport for all, those that P2P serves keep their atomics, and the rest have none.
  if (domain != TransportId::none) return domain;
  return best_of(between(from, to).atomics & set_of(TransportId::p2p));
}

std::vector<int> ReachMap::domains(std::span<const int> nodes) const {
  std::vector<int> domain_of;
  std::map<int, std::vector<std::vector<int>>> domains_by_node;
  for (int pe = 0; pe < std::ssize(nodes); ++pe) {
    const auto maps = [&](int other) {
      return best_of(between(pe, other).data) == TransportId::p2p;
    };
    auto& candidates = domains_by_node[nodes[static_cast<std::size_t>(pe)]];
    const auto joined = std::ranges::find_if(candidates, [&](const std::vector<int>& members) {
      return std::ranges::all_of(members, maps);
    });
    std::vector<int>& members = joined == candidates.end() ? candidates.emplace_back() : *joined;
    members.push_back(pe);
    domain_of.push_back(members.front());
  }
  return domain_of;
}

}  // namespace warpshmem
