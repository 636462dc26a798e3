#include "runtime/topology/rdma_devices.h"

#include <algorithm>
#include <fstream>

namespace warpshmem {
namespace {

/// The file reads "4: ACTIVE".
bool is_active_port(const std::filesystem::directory_entry& port) {
  constexpr int kActive = 4;
  int state = 0;
  std::ifstream(port.path() / "state") >> state;
  return state == kActive;
}

}  // namespace

std::optional<PciAddress> pci_address_in(const std::filesystem::path& folder) {
  std::error_code error;
  return parse_pci(std::filesystem::canonical(folder / "device", error).filename());
}

std::vector<RdmaDevice> active_rdma_devices(const std::filesystem::path& folder) {
  std::vector<RdmaDevice> devices;
  std::error_code absent;
  for (const auto& device : std::filesystem::directory_iterator(folder, absent)) {
    const std::filesystem::directory_iterator ports(device.path() / "ports", absent);
    if (std::any_of(begin(ports), end(ports), is_active_port)) {
      devices.push_back({device.path().filename(), pci_address_in(device.path())});
    }
  }
  std::ranges::sort(devices, {}, &RdmaDevice::name);
  return devices;
}

}  // namespace warpshmem
