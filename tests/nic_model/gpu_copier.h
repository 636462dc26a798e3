// Copies to and from GPU memory, which make progress whatever the program's kernels do.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "cuda_driver.h"

namespace warpshmem::nic_model {

/// CUDA has been shut down or has met a fault, so no copy will work again.
struct GpuGone {
  cuda::Result result;
};

/// One stream and its pinned buffer. Any thread may use it, one at a time. It is never destroyed.
class GpuCopier {
 public:
  GpuCopier(cuda::Context context, bool writes_words);

  /// `to` is filled by the next `finish` at the latest.
  void read(void* to, std::uint64_t from, std::size_t bytes);
  void write(std::uint64_t to, const void* from, std::size_t bytes);
  void finish();

 private:
  struct Delivery {
    void* to;
    const std::byte* from;
    std::size_t bytes;
  };

  std::byte* stage(std::size_t bytes);
  void submit_words();

  cuda::Context context_;
  bool writes_words_;
  cuda::Stream stream_ = nullptr;
  std::byte* staging_ = nullptr;
  std::size_t staged_ = 0;
  std::vector<Delivery> deliveries_;
  std::vector<cuda::WriteValue> words_;
};

/// The copier that reaches `address`, or null if that is not GPU memory. It never loads CUDA.
GpuCopier* copier_for(std::uint64_t address);

}  // namespace warpshmem::nic_model
