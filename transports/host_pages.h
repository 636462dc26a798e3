// Host memory that a transport shares with the GPU or a NIC.
#pragma once

#include "transports/gpu_access.h"

namespace warpshmem {

/// Zeroed pages, pinned if there is a GPU. They are not CUDA's own, so they outlast its shutdown in
/// a process that exits without finalize.
class HostPages {
 public:
  HostPages(std::size_t bytes, GpuAccess* gpu);

  [[nodiscard]] std::byte* data() const { return data_; }
  [[nodiscard]] std::size_t size() const { return size_; }

 private:
  std::byte* data_;
  std::size_t size_;
  Undo mapping_;
  Undo pinning_;
};

}  // namespace warpshmem
