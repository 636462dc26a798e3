// One open port of an mlx5 NIC: its address, its abilities and the memory that it may touch.
#pragma once

#include "runtime/base/settings.h"
#include "transports/ibgda/command.h"
#include "transports/ibgda/gid_choice.h"
#include "transports/ibgda/nic_buffer.h"
#include "transports/ibgda/verbs.h"

namespace warpshmem::ibgda {

/// Every RDMA port of this machine, each with its defect if it has one.
[[nodiscard]] std::vector<Port> list_ports();

/// Those of them for the PE in `slot` of its node, as choose_ports() gives them.
[[nodiscard]] std::vector<Port> ports_for(std::vector<Port> ports, const Settings& settings,
                                          const Machine& machine, std::optional<PciAddress> gpu,
                                          int slot);

/// What a peer must know to connect to a port.
struct PortAddress {
  Gid gid;
  std::uint16_t lid = 0;
  std::uint8_t mtu = 0;            ///< as an ibv_mtu
  std::uint8_t log_responses = 0;  ///< to reads and atomics, that a queue pair has under way
  bool is_ethernet = false;
  bool needs_grh = false;
};

/// The way from one port to another.
struct Path {
  PortAddress remote;
  mlx5_wqe_av address_vector = {};  ///< as libmlx5 makes it for an address handle
  bool has_grh = false;
  std::uint8_t mtu = 0;
  std::uint8_t log_requests = 0;
};

/// What a NIC offers of the dynamically connected transport. The counts are logarithms.
struct DcAbilities {
  std::string defect;  ///< why it cannot be used, if so
  std::uint8_t log_requests = 0;
  std::uint8_t log_responses = 0;
};

class Nic {
 public:
  static constexpr std::uint8_t kHopLimit = 255;

  /// Throws if the port lacks something that IBGDA needs.
  Nic(const Port& port, const Settings& settings);

  [[nodiscard]] const Port& port() const { return port_; }
  [[nodiscard]] const PortAddress& address() const { return address_; }
  [[nodiscard]] const Settings& settings() const { return settings_; }
  [[nodiscard]] ibv_context* context() const { return context_.get(); }
  [[nodiscard]] ibv_pd* domain() const { return domain_.get(); }
  [[nodiscard]] std::uint32_t domain_number() const { return domain_number_; }
  [[nodiscard]] std::uint32_t event_queue() const { return event_queue_; }
  [[nodiscard]] bool has_big_endian_replies() const { return has_big_endian_replies_; }
  /// Such a NIC may refuse a queue pair that asks for the free-running one.
  [[nodiscard]] bool has_real_time_clock() const { return has_real_time_clock_; }
  [[nodiscard]] const DcAbilities& dc() const { return dc_; }
  /// The ports of a bond over which we must spread our queue pairs, or else 0.
  [[nodiscard]] unsigned bond_ports() const { return bond_ports_; }
  [[nodiscard]] std::string description() const;

  /// What every route from this port has, with a global route header.
  [[nodiscard]] ibv_ah_attr route() const;

  /// Throws if there is none.
  [[nodiscard]] Path path_to(const PortAddress& remote) const;

  /// Memory for payloads, which requests then name by addresses from `first_address` on.
  [[nodiscard]] MemoryRegion register_payload(Range range, std::uint64_t first_address,
                                              bool for_peers) const;
  /// Memory for rings, completions and records.
  [[nodiscard]] Umem register_queues(Range range) const;

  /// A doorbell register. Null if there is no more.
  [[nodiscard]] Uar allocate_register() const;

 private:
  void open();
  void read_address();
  [[nodiscard]] Bits abilities(unsigned kind) const;
  void read_atomic_abilities();
  void read_clock_abilities(const Bits& general);
  /// Tells whether the port is a bond.
  bool read_bond(const Bits& general);
  void read_dc_abilities(const Bits& general, bool is_bond);

  Port port_;
  const Settings& settings_;
  Context context_;
  Owned<ibv_pd, &Verbs::ibv_dealloc_pd> domain_;
  PortAddress address_;
  DcAbilities dc_;
  unsigned bond_ports_ = 0;
  std::uint32_t domain_number_ = 0;
  std::uint32_t event_queue_ = 0;
  std::uint8_t log_requests_ = 0;
  bool has_big_endian_replies_ = false;
  bool has_real_time_clock_ = false;
};

}  // namespace warpshmem::ibgda
