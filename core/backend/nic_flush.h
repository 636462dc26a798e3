// What it takes to show kernels the writes that a NIC has made to a GPU's memory.
#pragma once

#include <cstdint>

namespace warpshmem {

/// The GPUs that something holds for, from few to many. The numbers are those of CUDA's orderings
/// and flush scopes.
enum class Audience : std::uint8_t { nobody = 0, own_gpu = 100, all_gpus = 200 };

struct NicFlush {
  Audience ordered_for;  ///< who sees the writes with no flush
  Audience readers;      ///< who reads the heap
  bool is_offered;       ///< whether the driver has a flush for the host to call

  [[nodiscard]] constexpr bool is_needed() const { return ordered_for < readers; }
  [[nodiscard]] constexpr bool is_possible() const { return !is_needed() || is_offered; }
};

}  // namespace warpshmem
