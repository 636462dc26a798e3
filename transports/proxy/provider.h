// Finds libfabric, its providers and their devices. The library is loaded at run time.
#pragma once

#include <rdma/fabric.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/undo.h"
#include "runtime/topology/pci_address.h"

namespace warpshmem::proxy {

/// The functions that libfabric exports. The rest of its interface is inline.
struct Libfabric {
  decltype(::fi_version)* version = nullptr;
  decltype(::fi_getinfo)* getinfo = nullptr;
  decltype(::fi_dupinfo)* dupinfo = nullptr;
  decltype(::fi_freeinfo)* freeinfo = nullptr;
  decltype(::fi_fabric)* fabric = nullptr;
  const char* (*strerror)(int) = nullptr;

  /// The newest interface that both the library and our headers have.
  [[nodiscard]] std::uint32_t api_version() const;
};

/// Throws with the reason if the library cannot be used.
const Libfabric& libfabric();

/// Throws unless `result` is at least 0.
void check_fabric(long result, std::string_view action);

/// Some providers replace the program's signal handlers as they start. This puts them back.
[[nodiscard]] Undo keep_signal_handlers();

/// The providers to try, best first. `named` is NVSHMEM_LIBFABRIC_PROVIDER.
[[nodiscard]] std::vector<std::string> providers_to_try(const std::string& named, bool one_node);

using DeviceInfo = std::shared_ptr<fi_info>;

/// For a message.
[[nodiscard]] std::string usable_providers();

/// What the provider offers here, with RMA if it has that. Null if it has no device.
[[nodiscard]] DeviceInfo list_devices(const std::string& provider, bool prefers_gpu_memory);
[[nodiscard]] DeviceInfo copy_of(const fi_info& device);

/// "verbs" for "verbs;ofi_rxm".
[[nodiscard]] std::string_view core_of(std::string_view provider);
[[nodiscard]] bool runs_over_sockets(std::string_view provider);
[[nodiscard]] bool runs_over_tcp(std::string_view provider);

/// Whether each endpoint takes tens of MiB before any traffic.
[[nodiscard]] bool has_large_buffer_pools(const fi_info& device);
/// A provider without one reaches GPU memory, if at all, by blocking CUDA copies and by CUDA IPC.
/// Those can wait for the program's kernels, and IPC cannot share a heap made by CUDA VMM.
[[nodiscard]] bool has_dma_engine(std::string_view provider);

/// As the kernel names it.
[[nodiscard]] std::string nic_name_of(const fi_info& device);

/// Chooses the name of the file that an endpoint of `device`, of the provider shm, makes.
void name_file(fi_info& device, const std::string& name);

/// Before libfabric 2.3.1, verbs does not give it, so sysfs is asked.
[[nodiscard]] std::optional<PciAddress> pci_address_of(const fi_info& device);

}  // namespace warpshmem::proxy
