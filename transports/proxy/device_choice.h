// Which of a provider's devices a PE takes, and under which address. The device comes first, by
// link layer and distance. The PEs then agree on a family of addresses that all of them have.
#pragma once

#include "runtime/topology/rdma_devices.h"
#include "transports/port_choice.h"
#include "transports/proxy/provider.h"

namespace warpshmem::proxy {

struct DeviceHints {
  std::string provider;
  /// The interface for a provider that runs over sockets.
  std::string interface;
  bool ipv6 = false;
  bool prefers_gpu_memory = false;
  PortUser user = {};
  std::size_t most_nics = 1;
};

/// A set of these bits. Of those that all PEs have, the lowest is taken.
using AddressFamilies = unsigned;
inline constexpr AddressFamilies kIpv4 = 1;
inline constexpr AddressFamilies kIpv6 = 2;
inline constexpr AddressFamilies kInfiniband = 4;
inline constexpr AddressFamilies kProvidersOwn = 8;
inline constexpr AddressFamilies kLinkLocal = 16;

[[nodiscard]] std::string name_families(AddressFamilies families);

class DeviceChoice {
 public:
  /// `list` is what fi_getinfo gave, and `active` what the kernel has. Throws if none will do.
  DeviceChoice(DeviceInfo list, const DeviceHints& hints, const std::vector<RdmaDevice>& active,
               const Machine& machine);

  /// Those of the first device.
  [[nodiscard]] AddressFamilies families() const { return families_; }
  /// The entries of the best of `common`, for the chosen devices that have one.
  [[nodiscard]] std::vector<const fi_info*> entries(AddressFamilies common) const;
  /// What the user should know, if a better device could not be taken.
  [[nodiscard]] const std::string& warning() const { return warning_; }

 private:
  void choose_nics(const DeviceHints& hints, const std::vector<RdmaDevice>& active,
                   const Machine& machine);
  [[nodiscard]] AddressFamilies families_of(const std::string& device) const;

  DeviceInfo list_;
  std::vector<const fi_info*> entries_;
  std::vector<std::string> chosen_;
  AddressFamilies families_ = 0;
  std::string warning_;
};

/// Nothing if the provider has no device here. Throws if it has some, and none will do.
[[nodiscard]] std::optional<DeviceChoice> choose_devices(const DeviceHints& hints,
                                                         const Machine& machine);

/// The first of those, for a process that has no peers to agree with. Null if there is none.
[[nodiscard]] DeviceInfo find_device(const DeviceHints& hints, const Machine& machine);

}  // namespace warpshmem::proxy
