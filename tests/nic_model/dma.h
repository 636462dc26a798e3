// The NIC's way into memory: loads and stores on the host, CUDA copies on a GPU.
#pragma once

#include <cstddef>
#include <cstdint>

namespace warpshmem::nic_model {

class GpuCopier;

struct Place {
  std::uint64_t address = 0;
  GpuCopier* gpu = nullptr;  ///< null for host memory

  Place operator+(std::uint64_t offset) const { return {address + offset, gpu}; }
};

/// Writes become visible in the order of the calls. Throws GpuGone.
class Dma {
 public:
  /// `to` is filled by the next `finish` at the latest.
  void read(void* to, Place from, std::size_t bytes);

  /// `from` may be reused at once. An aligned word is stored once, and whole.
  void write(Place to, const void* from, std::size_t bytes);

  void finish();

 private:
  void switch_to(GpuCopier* copier);

  GpuCopier* busy_ = nullptr;
};

}  // namespace warpshmem::nic_model
