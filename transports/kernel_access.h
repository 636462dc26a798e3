// What it takes from a GPU for its kernels to drive a NIC, and to test P2P. Callers are the
// program's own threads.
#pragma once

#include "transports/gpu_access.h"
#include "warpshmem/state/state.h"
#include "warpshmem/transport/ibgda_wqe.h"

namespace warpshmem {

class KernelAccess {
 public:
  virtual ~KernelAccess() = default;

  /// Whether a kernel that sees one of a NIC's writes to GPU memory also sees the earlier ones.
  [[nodiscard]] virtual bool orders_nic_writes() const = 0;

  /// Zeroed GPU memory that a NIC can register and a CopyQueue can reach. `bytes` is in heap pages.
  [[nodiscard]] virtual GpuAccess::Allocation allocate(std::size_t bytes) = 0;

  /// Both wait for the kernels below, and are done when they return.
  virtual void write(void* to, ByteView bytes) = 0;
  virtual void read(void* to, const void* from, std::size_t bytes) = 0;

  /// Starts a kernel that copies by the loads and stores of a put.
  virtual void launch_copy(void* to, const void* from, std::size_t bytes) = 0;
  /// The same for a store to a multicast address.
  virtual void launch_multicast_store(void* to, std::uint64_t bits) = 0;
  /// Whether all those kernels have ended. Throws if one has failed.
  [[nodiscard]] virtual bool is_idle() = 0;

  /// The kernels' address for a page of a device's registers. Throws if the driver refuses.
  [[nodiscard]] virtual GpuAccess::Allocation map_registers(void* page, std::size_t bytes) = 0;

  /// Has a kernel post `wqe` to one queue pair, which must have room. It does not wait for the NIC.
  virtual void post(const IbgdaQueues& queues, std::uint32_t pair, const ibgda::Wqe& wqe) = 0;
};

}  // namespace warpshmem
