#include "tests/ibgda/poster.h"

#include "ibgda.h"

namespace warpshmem::ibgda {

// Flattened, or the linker might take the library's sound copies of the inline functions.
[[gnu::flatten]] void post_to_endpoint(const IbgdaQueues& queues, std::uint32_t endpoint,
                                       const Wqe& wqe, bool waits) {
  SendQueue(queues, endpoint).post(wqe, waits);
}

[[gnu::flatten]] void set_signal(const DeviceState& state, std::uint64_t* signal,
                                 std::uint64_t value) {
  Ibgda(state, {0}, false).atomic(Signal{signal, value, NVSHMEM_SIGNAL_SET}.after_puts());
}

[[gnu::flatten]] void drain_every_pair(const IbgdaQueues& queues) { SendQueue::drain_all(queues); }

}  // namespace warpshmem::ibgda
