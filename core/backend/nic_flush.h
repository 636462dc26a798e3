// What it takes to show kernels the writes that a NIC has made to a GPU's memory.
#pragma once

#include <cstdint>

namespace warpshmem {

/// A set of GPUs that can see a write, from few to many. The numbers are those of CUDA's orderings
/// and flush scopes.
enum class GpuScope : std::uint8_t { nobody = 0, own_gpu = 100, all_gpus = 200 };

struct NicFlush {
  GpuScope ordered_for;  ///< who sees the writes with no flush
  GpuScope readers;      ///< who reads the heap
  bool is_offered;       ///< whether the driver has a flush for the host to call

  [[nodiscard]] constexpr bool is_needed() const { return ordered_for < readers; }
  [[nodiscard]] constexpr bool is_possible() const { return !is_needed() || is_offered; }
};

}  // namespace warpshmem
