// Memory of the transport's own, in the host or the GPU.
#pragma once

#include <optional>

#include "transports/host_pages.h"
#include "transports/kernel_access.h"

namespace warpshmem::ibgda {

/// Who posts the WQEs: the kernels of a GPU, or host threads if both members are null.
struct Initiator {
  GpuAccess* gpu = nullptr;
  KernelAccess* kernels = nullptr;

  [[nodiscard]] bool is_gpu() const { return kernels != nullptr; }
};

/// Memory as a NIC must be told of it.
struct Range {
  void* start;
  std::size_t bytes;
  GpuAccess* gpu;  ///< null for host memory
};

/// Zeroed memory that the posters can address.
class NicBuffer {
 public:
  enum class Where { with_initiator, on_host };

  NicBuffer(std::size_t bytes, Initiator initiator, Where where = Where::with_initiator);

  [[nodiscard]] char* data() const { return static_cast<char*>(range_.start); }
  [[nodiscard]] const Range& range() const { return range_; }
  [[nodiscard]] bool is_on_gpu() const { return range_.gpu != nullptr; }

  /// From the host, to or from an address in the buffer. A read is of whole 4-byte words.
  void write(void* to, ByteView bytes) const;
  void read(void* to, const void* from, std::size_t bytes) const;

 private:
  KernelAccess* kernels_;
  Range range_;
  std::optional<HostPages> pages_;
  Undo release_;
};

}  // namespace warpshmem::ibgda
