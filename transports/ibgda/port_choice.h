// Which ports a PE uses, and which address of each. Pure functions of what the machine has.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/base/settings.h"
#include "runtime/topology/machine.h"

namespace warpshmem::ibgda {

struct Port {
  std::string device;
  unsigned number = 1;
  std::optional<PciAddress> pci;
  bool is_ethernet = false;
  std::string defect = {};  ///< why it cannot be used, if so

  [[nodiscard]] std::string name() const;
};

/// `settings.nics_per_pe` ports of one link layer for the PE in `slot` of its node, the nearest to
/// `gpu` first. Throws with the reason against each port if there are too few.
[[nodiscard]] std::vector<Port> choose_ports(std::vector<Port> ports, const Settings& settings,
                                             const Machine& machine, std::optional<PciAddress> gpu,
                                             int slot);

struct Gid {
  std::array<std::uint8_t, 16> bytes{};
  unsigned index = 0;
  bool is_roce_v2 = false;

  [[nodiscard]] bool is_ipv4() const;
  [[nodiscard]] bool is_link_local() const { return bytes[0] == 0xfe && bytes[1] >> 6 == 2; }
};

/// From the entries of a port's table that are in use. `wanted` is an index, or -1 for the best.
[[nodiscard]] Gid choose_gid(std::span<const Gid> table, const Port& port, int wanted);

}  // namespace warpshmem::ibgda
