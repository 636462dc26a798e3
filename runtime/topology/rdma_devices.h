// The RDMA devices that the kernel knows, whatever a library makes of them.
#pragma once

#include <filesystem>
#include <vector>

#include "runtime/topology/pci_address.h"

namespace warpshmem {

inline constexpr const char* kRdmaFolder = "/sys/class/infiniband";

struct RdmaDevice {
  std::string name;
  std::optional<PciAddress> pci;
};

/// `folder` is the device's in sysfs.
[[nodiscard]] std::optional<PciAddress> pci_address_in(const std::filesystem::path& folder);

/// Those with an active port, in the order of their names.
[[nodiscard]] std::vector<RdmaDevice> active_rdma_devices(
    const std::filesystem::path& folder = kRdmaFolder);

}  // namespace warpshmem
