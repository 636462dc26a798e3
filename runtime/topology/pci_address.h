// Where a device sits on the PCI bus.
#pragma once

#include <optional>
#include <string>

namespace warpshmem {

struct PciAddress {
  unsigned domain = 0;
  unsigned bus = 0;
  unsigned device = 0;
  unsigned function = 0;
};

/// From a form such as "0000:3b:00.0".
[[nodiscard]] std::optional<PciAddress> parse_pci(const std::string& text);

}  // namespace warpshmem
