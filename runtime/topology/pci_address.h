// Where a device sits on the PCI bus.
#pragma once

namespace warpshmem {

struct PciAddress {
  unsigned domain = 0;
  unsigned bus = 0;
  unsigned device = 0;
  unsigned function = 0;
};

}  // namespace warpshmem
