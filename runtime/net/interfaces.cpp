#include "runtime/net/interfaces.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>

#include <cstring>
#include <memory>
#include <sstream>

#include "runtime/base/error.h"
#include "runtime/base/parse.h"

namespace warpshmem {
namespace {

bool consume_prefix(std::string_view& text, char prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(1);
  return true;
}

/// `filter` is [^][=]name,name,...
bool passes(std::string_view filter, std::string_view name) {
  if (filter.empty()) return true;
  const bool excludes = consume_prefix(filter, '^');
  const bool exact = consume_prefix(filter, '=');
  std::istringstream items{std::string(filter)};
  for (std::string item; std::getline(items, item, ',');) {
    const std::string_view wanted = strip(item);
    if (!wanted.empty() && (exact ? name == wanted : name.starts_with(wanted))) return !excludes;
  }
  return excludes;
}

/// Why the interface cannot serve; empty if it can.
std::string_view objection(const Settings& settings, const Interface& interface) {
  const IpAddress& address = interface.address;
  if (!passes(settings.socket_interface, interface.name)) return "not selected";
  if (!interface.up) return "down";
  if (address.family != (settings.socket_family == "af_inet6" ? AF_INET6 : AF_INET)) {
    return "not of NVSHMEM_BOOTSTRAP_UID_SOCK_FAMILY";
  }
  const bool link_local =
      address.family == AF_INET6 && address.bytes[0] == 0xfe && (address.bytes[1] & 0xc0) == 0x80;
  return link_local ? "link-local" : "";
}

/// Lower is likelier to be reached from another host.
int remoteness(const Interface& interface) {
  if (interface.loopback) return 2;
  return passes("docker,br-,virbr,veth,cni,podman,lxcbr,lxdbr", interface.name) ? 1 : 0;
}

}  // namespace

std::string IpAddress::text() const {
  std::array<char, INET6_ADDRSTRLEN> text{};
  inet_ntop(family, bytes.data(), text.data(), text.size());
  return text.data();
}

std::vector<Interface> list_interfaces() {
  ifaddrs* first = nullptr;
  // A sandbox may refuse the query; jobs on one machine need no interface.
  if (getifaddrs(&first) != 0) return {};
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  std::vector<Interface> interfaces;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr) continue;
    IpAddress address{entry->ifa_addr->sa_family};
    if (address.family == AF_INET) {
      const in_addr& ip = reinterpret_cast<const sockaddr_in*>(entry->ifa_addr)->sin_addr;
      std::memcpy(address.bytes.data(), &ip, sizeof ip);
    } else if (address.family == AF_INET6) {
      const in6_addr& ip = reinterpret_cast<const sockaddr_in6*>(entry->ifa_addr)->sin6_addr;
      std::memcpy(address.bytes.data(), &ip, sizeof ip);
    } else {
      continue;
    }
    constexpr unsigned kUp = IFF_UP | IFF_RUNNING;
    interfaces.push_back({entry->ifa_name, address, (entry->ifa_flags & kUp) == kUp,
                          (entry->ifa_flags & IFF_LOOPBACK) != 0});
  }
  return interfaces;
}

std::optional<IpAddress> choose_address(const Settings& settings,
                                        const std::vector<Interface>& interfaces) {
  const Interface* best = nullptr;
  std::string passed_over;
  for (const Interface& interface : interfaces) {
    if (const std::string_view reason = objection(settings, interface); !reason.empty()) {
      passed_over += concat("; ", interface.name, " (", interface.address.text(), ") is ", reason);
    } else if (best == nullptr || remoteness(interface) < remoteness(*best)) {
      best = &interface;
    }
  }
  if (best != nullptr) return best->address;
  if (settings.socket_interface.empty()) return std::nullopt;
  throw Error(Status::invalid_value,
              "NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME=", settings.socket_interface,
              " leaves no usable interface", passed_over);
}

}  // namespace warpshmem
