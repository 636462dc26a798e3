// Sends the requests that a region has held back.
#pragma once

#include "link.h"

namespace warpshmem {

/// The group has synchronised since its last request. This waits for none of them.
WARPSHMEM_INLINE void send_batches(GroupPlace group, const DeviceState& state) {
  if (kHasProxy && state.proxy.depth != 0 && group.rank() == 0) Proxy::end_batches(state.proxy);
  if (!kHasIbgda || state.ibgda.pairs_per_pe == 0) return;
  // A block keeps to one queue pair, but a host's region may pass from thread to thread.
  const int channels = kOnHost ? static_cast<int>(state.ibgda.pairs_per_pe) : 1;
  WARPSHMEM_NO_UNROLL
  for (unsigned pe = group.rank(); pe < static_cast<unsigned>(state.n_pes); pe += group.size()) {
    for (int channel = 0; channel < channels; ++channel) {
      const Target target = {static_cast<int>(pe), kOnHost ? channel : NVSHMEMX_QP_ANY};
      Ibgda(state, target, false).send_deferred();
    }
  }
}

}  // namespace warpshmem
