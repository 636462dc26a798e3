#include "transports/proxy/device_choice.h"

#include <netinet/in.h>

#include <algorithm>
#include <set>

#include "runtime/base/error.h"

namespace warpshmem::proxy {
namespace {

/// Verbs may list a NIC a second time for XRC, which cannot talk to the plain kind.
bool is_xrc(const fi_info& info) {
  return std::string_view(info.domain_attr->name).ends_with("-xrc");
}

/// With RMA, this fabric gives RMA's limit as its largest message, but sends only about 8 KiB.
/// The fabric "efa" has the same devices, and no limit.
bool overstates_its_messages(const fi_info& info) {
  return std::string_view(info.fabric_attr->name) == "efa-direct";
}

const fi_link_attr* link_of(const fi_info& info) {
  return info.nic == nullptr ? nullptr : info.nic->link_attr;
}

bool is_ethernet(const fi_info& info) {
  const fi_link_attr* const link = link_of(info);
  return link != nullptr && link->network_type != nullptr &&
         std::string_view(link->network_type).ends_with("Ethernet");
}

/// Verbs lists every port under an InfiniBand address, through which RoCE cannot connect.
AddressFamilies family_of(const fi_info& info) {
  if (info.addr_format == FI_SOCKADDR_IN) return kIpv4;
  if (info.addr_format == FI_SOCKADDR_IB) return is_ethernet(info) ? 0 : kInfiniband;
  if (info.addr_format != FI_SOCKADDR_IN6) return kProvidersOwn;
  const auto* const address = static_cast<const sockaddr_in6*>(info.src_addr);
  return address == nullptr || IN6_IS_ADDR_LINKLOCAL(&address->sin6_addr) ? kLinkLocal : kIpv6;
}

}  // namespace

std::string name_families(AddressFamilies families) {
  std::string text;
  for (const auto& [bit, name] : {std::pair{kIpv4, "IPv4"},
                                  {kIpv6, "IPv6"},
                                  {kInfiniband, "InfiniBand"},
                                  {kProvidersOwn, "the provider's own"},
                                  {kLinkLocal, "link-local IPv6"}}) {
    if ((families & bit) != 0) add_item(text, ", ", name);
  }
  return text;
}

DeviceChoice::DeviceChoice(DeviceInfo list, const DeviceHints& hints,
                           const std::vector<RdmaDevice>& active, const Machine& machine)
    : list_(std::move(list)) {
  const std::string_view provider = list_->fabric_attr->prov_name;
  std::set<std::string> names;
  for (const fi_info* info = list_.get(); info != nullptr; info = info->next) {
    if (info->fabric_attr->prov_name == provider && is_xrc(*info) == is_xrc(*list_) &&
        !overstates_its_messages(*info)) {
      entries_.push_back(info);
      names.emplace(info->domain_attr->name);
    }
  }
  if (entries_.empty()) {
    throw Error(Status::not_supported, "it offers only the fabric ", list_->fabric_attr->name,
                ", which cannot send a whole frame");
  }
  if (runs_over_sockets(provider)) {
    std::erase_if(entries_, [&](const fi_info* info) {
      return info->domain_attr->name != hints.interface ||
             family_of(*info) != (hints.ipv6 ? kIpv6 : kIpv4);
    });
  }
  if (entries_.empty()) {
    std::string offered;
    for (const std::string& name : names) add_item(offered, ", ", name);
    throw Error(Status::not_supported, "it does not offer the interface ", hints.interface, " but ",
                offered, "; choose one with NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME");
  }
  if (has_dma_engine(provider)) {
    choose_nics(hints, core_of(provider) == "verbs" ? active : std::vector<RdmaDevice>{}, machine);
  } else {
    chosen_ = {nic_name_of(*entries_.front())};
  }
  families_ = families_of(chosen_.front());
  if (hints.ipv6 && (families_ & kIpv6) != 0) families_ &= ~kIpv4;
}

void DeviceChoice::choose_nics(const DeviceHints& hints, const std::vector<RdmaDevice>& active,
                               const Machine& machine) {
  // A link-local address is the last resort, since it means nothing beyond one switch.
  const bool has_routable = std::ranges::any_of(
      entries_, [](const fi_info* info) { return (family_of(*info) & ~kLinkLocal) != 0; });
  std::vector<Port> ports;
  const auto add = [&](Port port) {
    const auto known = std::ranges::find(ports, port.device, &Port::device);
    if (known != ports.end()) {
      if (!known->pci) known->pci = port.pci;
      return;
    }
    if ((families_of(port.device) & (has_routable ? ~kLinkLocal : ~0U)) == 0) {
      port.defect = "it has no IP address, which libfabric needs on Ethernet";
    }
    ports.push_back(std::move(port));
  };
  for (const fi_info* info : entries_) {
    const fi_link_attr* const link = link_of(*info);
    add({nic_name_of(*info), 0, pci_address_of(*info), is_ethernet(*info),
         link != nullptr && link->state == FI_LINK_DOWN ? "its link is down" : "",
         std::max<std::uint64_t>(link == nullptr ? 0 : link->speed, 1)});
  }
  for (const auto& [name, pci] : active) add({name, 0, pci});
  const PortShare share = share_of_ports(ports, hints.most_nics, hints.user, machine);
  for (const Port& port : share.ports) chosen_.push_back(port.device);
  if (share.nearer) {
    warning_ = concat("the proxy takes the NIC ", chosen_.front(), " although ",
                      share.nearer->device, " is nearer to the GPU: ", share.nearer->defect);
  }
}

AddressFamilies DeviceChoice::families_of(const std::string& device) const {
  AddressFamilies families = 0;
  for (const fi_info* info : entries_) {
    if (nic_name_of(*info) == device) families |= family_of(*info);
  }
  return families;
}

std::vector<const fi_info*> DeviceChoice::entries(AddressFamilies common) const {
  const AddressFamilies best = common & (0 - common);
  std::vector<const fi_info*> found;
  for (const std::string& device : chosen_) {
    const auto entry = std::ranges::find_if(entries_, [&](const fi_info* info) {
      return nic_name_of(*info) == device && family_of(*info) == best;
    });
    if (entry != entries_.end()) found.push_back(*entry);
  }
  return found;
}

std::optional<DeviceChoice> choose_devices(const DeviceHints& hints, const Machine& machine) {
  DeviceInfo list = list_devices(hints.provider, hints.prefers_gpu_memory);
  if (!list) return std::nullopt;
  return DeviceChoice(std::move(list), hints, active_rdma_devices(), machine);
}

DeviceInfo find_device(const DeviceHints& hints, const Machine& machine) {
  const std::optional<DeviceChoice> choice = choose_devices(hints, machine);
  return choice ? copy_of(*choice->entries(choice->families()).front()) : nullptr;
}

}  // namespace warpshmem::proxy
