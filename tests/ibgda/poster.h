// The posting code, behind calls so that a copy with a planted bug can take its place.
#pragma once

#include <cstdint>

#include "warpshmem/state/state.h"

namespace warpshmem::ibgda {

struct Wqe;

void post_to_endpoint(const IbgdaQueues& queues, std::uint32_t endpoint, const Wqe& wqe,
                      bool waits);
/// Sets a signal on PE 0, after the puts before it.
void set_signal(const DeviceState& state, std::uint64_t* signal, std::uint64_t value);
void drain_every_pair(const IbgdaQueues& queues);

}  // namespace warpshmem::ibgda
