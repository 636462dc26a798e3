#include "runtime/job/network.h"

#include <algorithm>
#include <map>

#include "runtime/base/log.h"
#include "transports/p2p/p2p_transport.h"

namespace warpshmem {

Network::Network(const TransportContext& context) : my_pe_(context.my_pe), places_(context.places) {
  transports_.push_back(make_p2p_transport(context));
}

void Network::connect(Assembly& world, Segment first, DeviceState& state) {
  const std::vector<Bytes> keys = world.gather("init (transports)", [&] { return expose(first); });
  const ReachMap map(world.gather("init (probing peers)", [&] { return probe_all(first, keys); }));
  const std::vector<Bytes> domains = world.gather("init (routes)", [&] {
    require_routes(map);
    return to_wire(map.atomic_domain(my_pe_));
  });
  world.vote("init (connecting)", [&] {
    std::vector<int> nodes;
    for (std::size_t index = 0; index < places_.size(); ++index) {
      const auto pe = static_cast<int>(index);
      routes_.push_back({0, best_of(map.between(my_pe_, pe).data),
                         map.atomic_route(my_pe_, pe, from_wire<TransportId>(domains[index]))});
      attach(pe, first, keys[index]);
      nodes.push_back(places_[index].node);
    }
    islands_ = map.islands(nodes);
    for (const auto& transport : transports_) transport->publish(state, routes_);
  });
  log_routes();
}

Bytes Network::expose(Segment segment) {
  WireWriter keys;
  for (const auto& transport : transports_) keys.put_bytes(transport->expose(segment));
  return keys.take();
}

void Network::attach(int pe, Segment segment, ByteView keys) {
  const PeerRoute& route = routes_[static_cast<std::size_t>(pe)];
  WireReader reader(keys);
  for (const auto& transport : transports_) {
    const ByteView key = reader.get_bytes();
    if (transport->id() == route.data || transport->id() == route.atomics)
      transport->attach(pe, segment, key);
  }
}

void Network::withdraw(Segment segment) noexcept {
  for (const auto& transport : transports_) transport->withdraw(segment);
}

const char* Network::name_of(TransportId id) const {
  const auto found = std::ranges::find(transports_, id, &Transport::id);
  return found == transports_.end() ? "none" : (*found)->name();
}

std::string Network::limits_towards(int pe) const {
  const std::string& limit = limits_[limit_of_pe_[static_cast<std::size_t>(pe)]];
  return limit.empty() ? concat("PE ", pe, " declined; NVSHMEM_DEBUG=INFO prints its reason")
                       : limit;
}

Bytes Network::probe_all(Segment first, const std::vector<Bytes>& keys) {
  std::vector<Ability> abilities(keys.size());
  // Each PE starts with its neighbour, so that they do not all ask PE 0 at once.
  limit_of_pe_.resize(keys.size());
  for (std::size_t step = 0; step < keys.size(); ++step) {
    const std::size_t pe = (static_cast<std::size_t>(my_pe_) + step) % keys.size();
    WireReader reader(keys[pe]);
    std::string limits;
    for (const auto& transport : transports_) {
      const Reach reach = transport->probe(static_cast<int>(pe), first, reader.get_bytes());
      if (reach.data) abilities[pe].data |= set_of(transport->id());
      if (reach.atomics) abilities[pe].atomics |= set_of(transport->id());
      if (!reach.limit.empty())
        limits += concat(limits.empty() ? "" : "; ", transport->name(), ": ", reach.limit);
    }
    limit_of_pe_[pe] =
        static_cast<std::size_t>(std::ranges::find(limits_, limits) - limits_.begin());
    if (limit_of_pe_[pe] == limits_.size()) limits_.push_back(limits);
  }
  return ReachMap::encode(abilities);
}

/// Of a pair with no route, the end that declined reports, since it knows why.
void Network::require_routes(const ReachMap& map) const {
  for (std::size_t index = 0; index < places_.size(); ++index) {
    const auto pe = static_cast<int>(index);
    const bool only_peer_declined = map.of(pe, my_pe_).data == 0 && map.of(my_pe_, pe).data != 0;
    if (map.between(my_pe_, pe).data != 0 || only_peer_declined) continue;
    throw Error(Status::not_supported, "no transport reaches PE ", pe, " on ", places_[index].host,
                " (", limits_towards(pe), ")");
  }
}

void Network::log_routes() const {
  std::map<std::string, std::vector<int>> pes_by_route;
  for (std::size_t pe = 0; pe < routes_.size(); ++pe) {
    const std::string& limit = limits_[limit_of_pe_[pe]];
    pes_by_route[concat("data by ", name_of(routes_[pe].data), ", atomics by ",
                        name_of(routes_[pe].atomics),
                        limit.empty() ? "" : concat(" (", limit, ")"))]
        .push_back(static_cast<int>(pe));
  }
  for (const auto& [route, pes] : pes_by_route) log_info("route to ", name_pes(pes), ": ", route);
}

}  // namespace warpshmem
