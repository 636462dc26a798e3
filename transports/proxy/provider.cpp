#include "transports/proxy/provider.h"

#include <rdma/fi_errno.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <map>
#include <set>
#include <variant>

#include "runtime/base/error.h"
#include "runtime/base/shared_library.h"
#include "runtime/topology/rdma_devices.h"
#include "transports/proxy/frame.h"
#include "transports/proxy/shm_file.h"

namespace warpshmem::proxy {
namespace {

constexpr std::uint32_t kOldestVersion = FI_VERSION(1, 11);
constexpr std::size_t kSmallRxmBuffer = 1024;

/// Providers read these at the first query. Without a shared receive queue, RxM takes 2 MiB for
/// each connection, and with the default size of one, 68 MiB before any traffic. As such pools
/// grow, RxM and cxi call cudaHostRegister from the proxy's thread, where it could wait for a
/// kernel.
///
/// From 1.13 on, RxM over tcp can receive a message straight into our buffer, whatever the size of
/// its own. So a frame needs no rendezvous, which costs a round trip, and an endpoint needs 5 MiB
/// in place of 34. RxM over verbs ignores the limit but needs its buffers, and 1.18's tcp has no
/// RxM.
void set_defaults(std::uint32_t version) {
  if (version >= FI_VERSION(1, 13) && version < FI_VERSION(1, 18)) {
    setenv("FI_OFI_RXM_EAGER_LIMIT", std::to_string(kFrameBytes).c_str(), 0);
    if (active_rdma_devices().empty()) {
      setenv("FI_OFI_RXM_BUFFER_SIZE", std::to_string(kSmallRxmBuffer).c_str(), 0);
    }
  }
  if (std::getenv("FI_OFI_RXM_USE_SRX") == nullptr) {
    setenv("FI_OFI_RXM_USE_SRX", "1", 0);
    setenv("FI_OFI_RXM_MSG_RX_SIZE", "768", 0);
  }
  setenv("FI_CXI_DISABLE_HOST_REGISTER", "1", 0);
}

std::variant<Libfabric, Error> load_libfabric() {
  try {
    const Undo handlers = keep_signal_handlers();
    const SharedLibrary library({"libfabric.so.1"});
    Libfabric functions;
    library.bind(functions.version, "fi_version");
    library.bind(functions.getinfo, "fi_getinfo");
    library.bind(functions.dupinfo, "fi_dupinfo");
    library.bind(functions.freeinfo, "fi_freeinfo");
    library.bind(functions.fabric, "fi_fabric");
    library.bind(functions.strerror, "fi_strerror");
    if (const std::uint32_t version = functions.version(); version < kOldestVersion) {
      return Error(Status::not_supported, "libfabric is version ", FI_MAJOR(version), ".",
                   FI_MINOR(version), "; the proxy needs 1.11 or later");
    }
    set_defaults(functions.version());
    return functions;
  } catch (const Error& error) {
    return Error(error.status(), error.what(), "; install libfabric (Debian: libfabric1)");
  }
}

DeviceInfo own(fi_info* list) { return {list, libfabric().freeinfo}; }

/// We number our messages and wait for completions, so we ask for no order. Every mode and
/// registration rule named here is one that Endpoint follows.
DeviceInfo query(const std::string& provider, std::uint64_t more_capabilities) {
  const DeviceInfo hints = own(libfabric().dupinfo(nullptr));
  hints->caps = FI_MSG | more_capabilities;
  hints->mode = FI_CONTEXT | FI_CONTEXT2;
  hints->ep_attr->type = FI_EP_RDM;
  hints->domain_attr->threading = FI_THREAD_DOMAIN;
  hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
  hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
  hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY |
                                FI_MR_ENDPOINT | FI_MR_HMEM;
  if ((more_capabilities & FI_RMA) != 0) hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
  if (!provider.empty()) hints->fabric_attr->prov_name = strdup(provider.c_str());
  fi_info* list = nullptr;
  const int result =
      libfabric().getinfo(libfabric().api_version(), nullptr, nullptr, 0, hints.get(), &list);
  if (result == -FI_ENODATA) return nullptr;
  check_fabric(result, "looking for devices");
  return own(list);
}

}  // namespace

std::uint32_t Libfabric::api_version() const {
  return std::min<std::uint32_t>(version(), FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION));
}

const Libfabric& libfabric() {
  static const auto* const loaded = new std::variant<Libfabric, Error>(load_libfabric());
  if (const auto* error = std::get_if<Error>(loaded)) throw Error(*error);
  return std::get<Libfabric>(*loaded);
}

void check_fabric(long result, std::string_view action) {
  if (result >= 0) return;
  throw Error(result == -FI_ENOMEM ? Status::out_of_memory : Status::internal, action, ": ",
              libfabric().strerror(static_cast<int>(-result)));
}

Undo keep_signal_handlers() {
  std::map<int, struct sigaction> handlers;
  for (const int signal : {SIGINT, SIGTERM, SIGSEGV, SIGBUS, SIGILL, SIGABRT}) {
    sigaction(signal, nullptr, &handlers[signal]);
  }
  return Undo([handlers] {
    for (const auto& [signal, handler] : handlers) sigaction(signal, &handler, nullptr);
  });
}

std::vector<std::string> providers_to_try(const std::string& named, bool one_node) {
  if (!named.empty() && named != "auto") return {named};
  if (one_node) return {"efa", "cxi", "verbs", "shm", "tcp"};
  return {"efa", "cxi", "verbs", "tcp"};
}

std::string usable_providers() {
  std::set<std::string> names;
  const DeviceInfo all = query("", 0);
  for (const fi_info* info = all.get(); info != nullptr; info = info->next) {
    names.emplace(info->fabric_attr->prov_name);
  }
  std::string text;
  for (const std::string& name : names) add_item(text, ", ", name);
  return text.empty() ? "none" : text;
}

std::string_view core_of(std::string_view provider) {
  return provider.substr(0, provider.find(';'));
}

bool runs_over_sockets(std::string_view provider) {
  return runs_over_tcp(provider) || core_of(provider) == "udp";
}

bool runs_over_tcp(std::string_view provider) {
  const std::string_view core = core_of(provider);
  return core == "tcp" || core == "net" || core == "sockets";
}

bool has_large_buffer_pools(const fi_info& device) {
  // RxM gives the size of its buffers as the most that it can inject.
  const std::string_view provider = device.fabric_attr->prov_name;
  return provider != core_of(provider) && device.tx_attr->inject_size > kSmallRxmBuffer;
}

bool has_dma_engine(std::string_view provider) {
  return provider != "shm" && !runs_over_sockets(provider);
}

DeviceInfo list_devices(const std::string& provider, bool prefers_gpu_memory) {
  DeviceInfo list;
  if (prefers_gpu_memory && has_dma_engine(provider)) list = query(provider, FI_RMA | FI_HMEM);
  if (!list) list = query(provider, FI_RMA);
  if (!list) list = query(provider, 0);
  if (!list && provider == "shm") require_room_for_shm_provider();
  return list;
}

DeviceInfo copy_of(const fi_info& device) { return own(libfabric().dupinfo(&device)); }

std::string nic_name_of(const fi_info& device) {
  const fi_device_attr* const nic = device.nic == nullptr ? nullptr : device.nic->device_attr;
  return nic != nullptr && nic->name != nullptr ? nic->name : device.domain_attr->name;
}

void name_file(fi_info& device, const std::string& name) {
  // The provider adds nothing to a name with this prefix.
  const std::string address = "fi_ns://" + name;
  char* const copy = strdup(address.c_str());
  if (copy == nullptr) throw std::bad_alloc();
  std::free(std::exchange(device.src_addr, copy));
  device.src_addrlen = address.size() + 1;
}

std::optional<PciAddress> pci_address_of(const fi_info& device) {
  const fi_bus_attr* const bus = device.nic == nullptr ? nullptr : device.nic->bus_attr;
  if (bus == nullptr || bus->bus_type != FI_BUS_PCI) {
    return pci_address_in(std::filesystem::path(kRdmaFolder) / nic_name_of(device));
  }
  const fi_pci_attr& pci = bus->attr.pci;
  return PciAddress{pci.domain_id, pci.bus_id, pci.device_id, pci.function_id};
}

}  // namespace warpshmem::proxy
