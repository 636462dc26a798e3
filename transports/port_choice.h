// Which NIC ports a PE uses, for IBGDA and for the proxy. Pure functions of what the machine has.
//
// All PEs of a node take one link layer: the one whose usable ports carry most, and InfiniBand if
// both carry the same. The other is likely to serve storage, management or the outside world.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "runtime/topology/machine.h"

namespace warpshmem {

struct Port {
  std::string device;
  unsigned number = 1;  ///< 0 for whichever the device has
  std::optional<PciAddress> pci;
  bool is_ethernet = false;
  std::string defect = {};  ///< why it cannot be used, if so
  std::uint64_t speed = 1;  ///< in any unit that all ports of a list share

  [[nodiscard]] std::string name() const;
};

/// Who wants ports.
struct PortUser {
  std::string hca_list;
  std::string hca_pe_mapping;
  std::optional<PciAddress> gpu;
  int slot = 0;  ///< the PE's rank on its node, which spreads PEs over ports that are equally good
  int pes_on_node = 1;
};

/// `wanted` ports, the nearest and fastest first. Throws with the reason against each port if there
/// are too few.
[[nodiscard]] std::vector<Port> choose_ports(std::vector<Port> ports, std::size_t wanted,
                                             const PortUser& user, const Machine& machine);

struct PortShare {
  std::vector<Port> ports;
  /// One that is nearer, but has a defect that the user's settings have not caused.
  std::optional<Port> nearer;
};

/// The PE's share of the nearest and fastest ports: at least one, and up to `most` where the node
/// has several for each PE. Throws as choose_ports() does.
[[nodiscard]] PortShare share_of_ports(std::vector<Port> ports, std::size_t most,
                                       const PortUser& user, const Machine& machine);

}  // namespace warpshmem
