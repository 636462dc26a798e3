#include "core/routing/network.h"

#include <algorithm>
#include <map>

#include "core/routing/nvlink_domains.h"
#include "runtime/base/log.h"
#include "transports/ibgda/ibgda_transport.h"
#include "transports/p2p/p2p_transport.h"
#include "transports/proxy/node_proxy.h"

namespace warpshmem {

Network::Network(const TransportContext& context) : context_(context) {
  transports_.push_back(make_p2p_transport(context));
  for (const Place& place : context.places) mapping_domains_.push_back(place.mapping_domain());
}

void Network::connect(OobGroup& world, Segment first) {
  const int me = context_.my_pe;
  Survey known = survey(world, first);
  if (context_.kernels != nullptr) lost_writes_ = test_p2p(world, context_, known.map);
  if (!lost_writes_.empty()) known = survey(world, first);
  if (give_up_incomplete_nvlink(known.map)) known = survey(world, first);
  const Settings& settings = context_.settings;
  if (!settings.enable_ibgda && !settings.require_ibgda) {
    why_no_ibgda_ = "NVSHMEM_IB_ENABLE_IBGDA is not set";
  }
  if (settings.require_ibgda || (settings.enable_ibgda && !known.map.is_complete())) {
    add_ibgda(world, first, known);
  }
  // A job that those serve in full never loads libfabric, and has no proxy thread.
  if (wanted_proxy_ == WantedProxy::of_node) {
    world.agree_on_status("starting a proxy",
                          [&] { transports_.push_back(make_node_proxy(context_)); });
    known = survey(world, first);
  } else if (wanted_proxy_ != WantedProxy::none || !known.map.is_complete()) {
    add_proxy(world, first, known);
  }
  const ReachMap& map = known.map;
  const std::vector<Bytes> domains = world.allgather("init (routes)", [&] {
    require_routes(map);
    return WireWriter().put(map.atomic_domain(me)).put_text(failed_mapping_).take();
  });
  if (me == 0) warn_of_failed_mappings(domains);
  if (me == 0 && !lost_writes_.empty()) {
    log_warning("some PEs of one node fall back from P2P to the network, since ",
                explain_lost_writes(lost_writes_, context_.places));
  }
  world.agree_on_status("init (connecting)", [&] {
    for (std::size_t index = 0; index < context_.places.size(); ++index) {
      const auto pe = static_cast<int>(index);
      publication_.routes.push_back(
          {0, best_of(map.between(me, pe).data),
           map.atomic_route(me, pe, from_wire<TransportId>(domains[index]))});
      attach(pe, first, known.keys[index]);
      nodes_.push_back(context_.places[index].node);
    }
    domains_ = map.domains(mapping_domains_);
    publication_.state.my_pe = me;
    publication_.state.n_pes = static_cast<int>(nodes_.size());
    for (const auto& transport : transports_) transport->publish(publication_);
  });
  log_routes();
}

Network::Survey Network::survey(OobGroup& world, Segment first) {
  std::vector<Bytes> keys;
  std::vector<std::string> ends;
  const auto own_info = [&] {
    return WireWriter().put_bytes(expose(first)).put_text(transports_.back()->endpoint()).take();
  };
  for (const Bytes& connect_info : world.allgather("init (transports)", own_info)) {
    WireReader reader(connect_info);
    const ByteView key = reader.get_bytes();
    keys.emplace_back(key.begin(), key.end());
    ends.push_back(reader.get_text());
  }
  ReachMap map(
      world.allgather("init (probing peers)", [&] { return probe_all(first, keys, ends); }));
  return {std::move(keys), std::move(map)};
}

/// All PEs get it, or all throw a CollectiveError.
void Network::try_ibgda(OobGroup& world, Segment first, Survey& known, bool may_use_dc) {
  const std::size_t others = transports_.size();
  try {
    Bytes pieces;
    world.agree_on_status("init (opening the NICs)", [&] {
      transports_.push_back(make_ibgda_transport(context_, may_use_dc));
      pieces = transports_.back()->connection_pieces();
    });
    Survey with_ibgda = survey(world, first);
    if (!pieces.empty()) {
      pieces = world.alltoall("init (queue pairs)", pieces);
      world.agree_on_status("init (connecting the NICs)",
                            [&] { transports_.back()->connect(pieces); });
    }
    world.agree_on_status("init (testing the NICs)", [&] { transports_.back()->verify(); });
    known = std::move(with_ibgda);
  } catch (const CollectiveError&) {
    transports_.resize(others);
    throw;
  }
}

void Network::add_ibgda(OobGroup& world, Segment first, Survey& known) {
  std::string why_no_dc;
  try {
    if (ibgda_prefers_dc(context_)) return try_ibgda(world, first, known, true);
  } catch (const CollectiveError& error) {
    why_no_dc = error.what();
    log_info(Topic::transport, "no DC: ", why_no_dc);
  }
  try {
    try_ibgda(world, first, known, false);
    if (context_.my_pe == 0 && !why_no_dc.empty()) {
      log_warning("IBGDA cannot use DC, so each PE has RC queue pairs to every other: ", why_no_dc);
    }
  } catch (const CollectiveError& error) {
    if (context_.settings.require_ibgda) {
      throw reported_by(0,
                        error.as(Status::not_supported,
                                 "WARPSHMEM_REQUIRE_IBGDA is set, but IBGDA cannot be used: "),
                        std::string(error.details()));
    }
    why_no_ibgda_ = error.what();
    if (context_.my_pe == 0) {
      log_warning("IBGDA cannot be used, so all PEs fall back to the proxy: ", why_no_ibgda_);
    }
  }
}

Bytes Network::expose(Segment segment) {
  WireWriter keys;
  for (const auto& transport : transports_) keys.put_bytes(transport->expose(segment));
  return keys.take();
}

void Network::attach(int pe, Segment segment, ByteView keys) {
  const PeerRoute& route = publication_.routes[static_cast<std::size_t>(pe)];
  WireReader reader(keys);
  for (const auto& transport : transports_) {
    const ByteView key = reader.get_bytes();
    if (transport->id() == route.data || transport->id() == route.atomics)
      transport->attach(pe, segment, key);
  }
}

void Network::release(Segment segment) noexcept {
  context_.heap.release(segment, [&] {
    for (const auto& transport : transports_) transport->withdraw(segment);
  });
}

void Network::halt() noexcept {
  for (const auto& transport : transports_) transport->halt();
}

Transport* Network::carrier() const {
  for (const auto& transport : transports_) {
    const TransportId id = transport->id();
    const auto takes_it = [&](const PeerRoute& route) {
      return route.data == id || route.atomics == id;
    };
    if (id != TransportId::p2p && std::ranges::any_of(routes(), takes_it)) return transport.get();
  }
  return nullptr;
}

bool Network::register_buffer(const LocalBuffer& buffer) {
  Transport* const transport = carrier();
  if (transport == nullptr) return false;
  try {
    transport->register_buffer(buffer);
    return true;
  } catch (const Error& error) {
    transport->unregister_buffer(buffer);
    log_info(Topic::transport, transport->name(), " has no key for the ",
             format_bytes(buffer.bytes), " at ", static_cast<void*>(buffer.start), ": ",
             error.what());
    return false;
  }
}

void Network::unregister_buffer(const LocalBuffer& buffer) { carrier()->unregister_buffer(buffer); }

std::string Network::describe_queues(const DeviceState& state, const WordReader& read) const {
  std::string text;
  for (const auto& transport : transports_) {
    for (const std::string& queue : transport->busy_queues(state, read)) {
      add_item(text, "; ", queue);
    }
  }
  return text.empty() ? "nothing is queued" : text;
}

const char* Network::name_of(TransportId id) const {
  const auto found = std::ranges::find(transports_, id, &Transport::id);
  return found == transports_.end() ? "none" : (*found)->name();
}

const std::string& Network::own_limit(int pe) const {
  return limits_[limit_of_pe_[static_cast<std::size_t>(pe)]];
}

std::string Network::explain_route(int pe) const {
  const PeerRoute& route = routes()[static_cast<std::size_t>(pe)];
  if (route.data == TransportId::p2p && route.atomics == route.data) return {};
  if (!own_limit(pe).empty()) return limits_towards(pe);
  if (route.data != TransportId::p2p) return "p2p: the other end declined";
  return "all atomics on one heap take one transport, and p2p does not serve every PE";
}

std::string Network::limits_towards(int pe) const {
  const std::string& limit = own_limit(pe);
  return concat(
      limit.empty() ? concat("PE ", pe, " declined; NVSHMEM_DEBUG=INFO prints its reason") : limit,
      why_no_ibgda_.empty() ? "" : "; ibgda: ", why_no_ibgda_,
      why_no_proxy_.empty() ? "" : "; proxy: ", why_no_proxy_);
}

/// `ends` has what each PE connects from.
Reach Network::probe(Transport& transport, int pe, Segment first, ByteView key,
                     const std::vector<std::string>& ends) {
  if (transport.id() == TransportId::p2p) {
    const bool is_remote = context_.place(pe).node != context_.place(context_.my_pe).node;
    if (is_remote && !why_no_nvlink_.empty()) return {false, false, why_no_nvlink_};
    const LostWrites lost = lost_between(lost_writes_, context_.my_pe, pe);
    if (!lost.empty()) return {false, false, explain_lost_writes(lost, context_.places)};
  }
  Reach reach;
  try {
    reach = transport.probe(pe, first, key);
  } catch (const Error& error) {
    const auto end = [&](int of) {
      return concat("PE ", of, " has ", ends[static_cast<std::size_t>(of)]);
    };
    throw Error(error.status(), error.what(), " [", end(context_.my_pe), "; ", end(pe), "]");
  }
  const bool should_map = transport.id() == TransportId::p2p && !context_.settings.disable_p2p &&
                          context_.place(pe).node == context_.place(context_.my_pe).node;
  if (should_map && !reach.data &&
      judge_link(context_.link_to(pe), context_.heap_in_host_memory).data) {
    failed_mapping_ = concat("the heap of PE ", pe, ": ", reach.limit);
  }
  return reach;
}

/// Unless all PEs of each NVLink domain map each other's heaps, none maps that of another node.
/// Tells whether it has come to that.
bool Network::give_up_incomplete_nvlink(const ReachMap& map) {
  if (context_.settings.disable_p2p) return false;
  const auto pair = find_unmapped_pair(context_.places, map);
  if (!pair) return false;
  const auto [one, other] = *pair;
  const bool is_lost = !lost_between(lost_writes_, one, other).empty();
  why_no_nvlink_ =
      concat("PE ", one, " on ", context_.place(one).host, " and PE ", other, " on ",
             context_.place(other).host, " are in one NVLink domain, but ",
             is_lost ? "a test write between them did not arrive" : "cannot map each other's heaps",
             "; see `nvidia-smi nvlink -s` and `nvidia-imex-ctl -N`");
  if (context_.my_pe == 0) {
    log_warning("all PEs fall back from NVLink to the network between nodes, since ",
                why_no_nvlink_);
  }
  std::ranges::transform(context_.places, mapping_domains_.begin(), &Place::node);
  for (auto& [target, writers] : lost_writes_) {
    const int node = context_.place(target).node;
    std::erase_if(writers, [&](int writer) { return context_.place(writer).node != node; });
  }
  std::erase_if(lost_writes_, [](const auto& entry) { return entry.second.empty(); });
  return true;
}

/// The job would otherwise run at the network's speed without a word.
void Network::warn_of_failed_mappings(const std::vector<Bytes>& reports) const {
  for (std::size_t pe = 0; pe < reports.size(); ++pe) {
    WireReader reader(reports[pe]);
    reader.get<TransportId>();
    const std::string failure = reader.get_text();
    if (failure.empty()) continue;
    return log_warning("some PEs of one node fall back from P2P to the network, since PE ", pe,
                       " on ", context_.places[pe].host, " cannot map ", failure);
  }
}

Bytes Network::probe_all(Segment first, const std::vector<Bytes>& keys,
                         const std::vector<std::string>& ends) {
  failed_mapping_.clear();
  std::vector<Ability> abilities(keys.size());
  // Each PE starts with its neighbour, so that they do not all ask PE 0 at once.
  limit_of_pe_.resize(keys.size());
  for (std::size_t step = 0; step < keys.size(); ++step) {
    const std::size_t pe = (static_cast<std::size_t>(context_.my_pe) + step) % keys.size();
    WireReader reader(keys[pe]);
    std::string limits;
    for (const auto& transport : transports_) {
      const Reach reach = probe(*transport, static_cast<int>(pe), first, reader.get_bytes(), ends);
      if (reach.data) abilities[pe].data |= set_of(transport->id());
      if (reach.atomics) abilities[pe].atomics |= set_of(transport->id());
      if (!reach.limit.empty()) add_item(limits, "; ", transport->name(), ": ", reach.limit);
    }
    limit_of_pe_[pe] =
        static_cast<std::size_t>(std::ranges::find(limits_, limits) - limits_.begin());
    if (limit_of_pe_[pe] == limits_.size()) limits_.push_back(limits);
  }
  return ReachMap::encode(abilities);
}

/// Of a pair with no route, the end that declined reports, since it knows why.
void Network::require_routes(const ReachMap& map) const {
  for (std::size_t index = 0; index < context_.places.size(); ++index) {
    const auto pe = static_cast<int>(index);
    const bool only_peer_declined =
        map.of(pe, context_.my_pe).data == 0 && map.of(context_.my_pe, pe).data != 0;
    if (map.between(context_.my_pe, pe).data != 0 || only_peer_declined) continue;
    throw Error(Status::not_supported, "no transport reaches PE ", pe, " on ",
                context_.places[index].host, " (", limits_towards(pe), ")");
  }
}

void Network::log_routes() const {
  for (const auto& transport : transports_) {
    log_info(Topic::transport, "transport ", transport->name(), ": ", transport->description());
  }
  if (!why_no_proxy_.empty()) log_info(Topic::proxy, "no proxy: ", why_no_proxy_);
  std::map<std::string, std::vector<int>> pes_by_route;
  for (int pe = 0; const PeerRoute& route : routes()) {
    // The transports that the job lacks have had lines of their own.
    const std::string reason = own_limit(pe).empty() ? explain_route(pe) : own_limit(pe);
    pes_by_route[concat("data by ", name_of(route.data), ", atomics by ", name_of(route.atomics),
                        reason.empty() ? "" : concat(" (", reason, ")"))]
        .push_back(pe++);
  }
  for (const auto& [route, pes] : pes_by_route) {
    log_info(Topic::transport, "route to ", name_pes(pes), ": ", route);
  }
  std::vector<int> mapped;
  for (int pe = 0; pe < std::ssize(routes()); ++pe) {
    if (routes()[static_cast<std::size_t>(pe)].data == TransportId::p2p) mapped.push_back(pe);
  }
  log_info(Topic::p2p, "loads and stores reach ", name_pes(mapped));
}

}  // namespace warpshmem
