// The job's transports together: it chooses the routes, and makes heap segments reachable.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "core/routing/p2p_self_test.h"
#include "core/routing/reach_map.h"
#include "runtime/control/oob_group.h"
#include "transports/transport.h"

namespace warpshmem {

class Network {
 public:
  explicit Network(const TransportContext& context);

  /// Opens the first segment to all PEs and agrees on the routes. Throws on all if some pair has no
  /// way between them.
  void connect(OobGroup& world, Segment first);

  /// Before connect(), on all PEs alike: only transports that a peer's death cannot block are used.
  void outlive_peers() { outlives_peers_ = true; }

  /// Likewise: a proxy is started even if no route needs it. That of a node has its own kind of
  /// heap (transports/proxy/node_proxy.h).
  enum class WantedProxy : std::uint8_t { none, over_libfabric, of_node };
  void want(WantedProxy proxy) { wanted_proxy_ = proxy; }

  /// Opens one of our segments, and gives the keys for attach().
  [[nodiscard]] Bytes expose(Segment segment);
  void attach(int pe, Segment segment, ByteView keys);
  /// Closes the segment to all transports, and unmaps it.
  void release(Segment segment) noexcept;
  /// As Transport::halt().
  void halt() noexcept;

  /// Whether any peer's data or atomics take the proxy or IBGDA.
  [[nodiscard]] bool is_in_use() const { return carrier() != nullptr; }
  /// Those of that transport, if there is one.
  [[nodiscard]] std::vector<std::string> nics() const {
    return is_in_use() ? carrier()->nics() : std::vector<std::string>();
  }
  /// Has that transport reach the buffer as it does the heap. If it cannot, the log says why.
  bool register_buffer(const LocalBuffer& buffer);
  /// No call may be using it.
  void unregister_buffer(const LocalBuffer& buffer);

  /// The proxy or IBGDA, which then reaches every PE, whatever the routes. All PEs have it or none.
  [[nodiscard]] Transport* remote_transport() const {
    return transports_.size() == 1 ? nullptr : transports_.back().get();
  }
  [[nodiscard]] const std::string& why_no_proxy() const { return why_no_proxy_; }
  [[nodiscard]] const TransportContext& context() const { return context_; }
  [[nodiscard]] const Publication& publication() const { return publication_; }
  [[nodiscard]] const std::vector<PeerRoute>& routes() const { return publication_.routes; }
  [[nodiscard]] const std::vector<int>& nodes() const { return nodes_; }
  /// The same as collectives see them, to which an NVLink domain is one node.
  [[nodiscard]] const std::vector<int>& mapping_domains() const { return mapping_domains_; }
  /// For each PE, a number that it shares with those that all map each other's heaps.
  [[nodiscard]] const std::vector<int>& domains() const { return domains_; }

  [[nodiscard]] const char* name_of(TransportId id) const;
  /// Why the transports cannot do more towards `pe`.
  [[nodiscard]] std::string limits_towards(int pe) const;
  /// Why the route to `pe` is not P2P throughout; empty if it is.
  [[nodiscard]] std::string explain_route(int pe) const;
  /// The queues of `state` that hold requests which are not known to be complete.
  [[nodiscard]] std::string describe_queues(const DeviceState& state, const WordReader& read) const;

 private:
  /// Every PE's keys for the first segment, and what the transports can do with them.
  struct Survey {
    std::vector<Bytes> keys;
    ReachMap map;
  };

  [[nodiscard]] Transport* carrier() const;
  Survey survey(OobGroup& world, Segment first);
  bool give_up_incomplete_nvlink(const ReachMap& map);
  void add_ibgda(OobGroup& world, Segment first, Survey& known);
  void try_ibgda(OobGroup& world, Segment first, Survey& known, bool may_use_dc);
  void add_proxy(OobGroup& world, Segment first, Survey& known);
  void choose_provider(OobGroup& world, Segment first, Survey& known);
  std::optional<Survey> try_provider(OobGroup& world, Segment first, const std::string& provider);
  void test_proxy(OobGroup& world, const char* phase, TrafficTest test);
  Reach probe(Transport& transport, int pe, Segment first, ByteView key,
              const std::vector<std::string>& ends);
  Bytes probe_all(Segment first, const std::vector<Bytes>& keys,
                  const std::vector<std::string>& ends);
  void warn_of_failed_mappings(const std::vector<Bytes>& reports) const;
  void require_routes(const ReachMap& map) const;
  [[nodiscard]] const std::string& own_limit(int pe) const;
  void log_routes() const;

  TransportContext context_;
  bool outlives_peers_ = false;
  WantedProxy wanted_proxy_ = WantedProxy::none;
  std::vector<std::unique_ptr<Transport>> transports_;
  std::string why_no_ibgda_;
  std::string why_no_proxy_;
  std::string why_no_nvlink_;   // between the nodes of an NVLink domain
  std::string failed_mapping_;  // of a peer that the hardware could reach
  LostWrites lost_writes_;
  Publication publication_;
  std::vector<int> nodes_;
  std::vector<int> mapping_domains_;
  std::vector<int> domains_;
  std::vector<std::string> limits_;  // each once
  std::vector<std::size_t> limit_of_pe_;
};

}  // namespace warpshmem
