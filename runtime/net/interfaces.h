// The network interface on which a PE listens for PEs of other hosts.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "runtime/base/settings.h"

namespace warpshmem {

struct IpAddress {
  std::uint16_t family = 0;  ///< AF_INET or AF_INET6
  std::array<std::uint8_t, 16> bytes{};

  bool operator==(const IpAddress&) const = default;
  [[nodiscard]] std::string text() const;
};

/// One address of one interface.
struct Interface {
  std::string name;
  IpAddress address;
  bool up = false;
  bool loopback = false;
};

[[nodiscard]] std::vector<Interface> list_interfaces();

/// The best of `interfaces` that the settings allow. If there is none, that is an error when the
/// settings name interfaces, and otherwise a host on which only one-machine jobs can run.
[[nodiscard]] std::optional<IpAddress> choose_address(const Settings& settings,
                                                      const std::vector<Interface>& interfaces);

}  // namespace warpshmem
