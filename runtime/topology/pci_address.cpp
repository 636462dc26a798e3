#include "runtime/topology/pci_address.h"

#include <sstream>

namespace warpshmem {

std::optional<PciAddress> parse_pci(const std::string& text) {
  std::istringstream fields(text);
  PciAddress address;
  char separator = 0;
  fields >> std::hex >> address.domain >> separator >> address.bus >> separator >> address.device >>
      separator >> address.function;
  return fields ? std::optional(address) : std::nullopt;
}

}  // namespace warpshmem
