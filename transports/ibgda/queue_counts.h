// How many queues a PE's kernels and host threads get, and of which kind. Whether a set takes DC
// depends only on what is the same on all PEs.
#pragma once

#include <cstdint>
#include <vector>

#include "runtime/base/settings.h"

namespace warpshmem::ibgda {

struct QueueCounts {
  std::uint32_t rails = 1;
  std::uint32_t pairs_per_pe = 1;   ///< the endpoints to each PE; a multiple of the rails
  std::uint32_t dc_initiators = 0;  ///< a power of two, or 0 for an RC pair for each endpoint
  std::uint32_t dc_targets = 1;     ///< on each rail of each PE
  std::uint32_t depth = 0;

  [[nodiscard]] bool is_dc() const { return dc_initiators != 0; }
};

/// The kernels' if there is a GPU, and then the host's.
[[nodiscard]] std::vector<QueueCounts> count_queues(const Settings& settings, std::size_t pes,
                                                    bool has_gpu, bool may_use_dc);

}  // namespace warpshmem::ibgda
