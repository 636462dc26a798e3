// What device code knows of its job. The library fills it in at init.
#pragma once

#include "primitives/atomic.h"

namespace warpshmem {

/// Changes with the layout of anything that device code shares with the library.
constexpr uint32_t kDeviceLayoutVersion = 2;

enum class TransportId : uint8_t { none, p2p, ibgda, proxy };

struct PeerRoute {
  int64_t heap_distance;  ///< from our heap to our mapping of the peer's, if `data` is p2p
  TransportId data;
  TransportId atomics;

  [[nodiscard]] WARPSHMEM_INLINE TransportId transport_for(const Atomic& atomic) const {
    const bool is_data =
        atomic.sets_signal() || (atomics == TransportId::none && atomic.is_plain());
    return is_data ? data : atomics;
  }
};
static_assert(sizeof(PeerRoute) == 16);

/// A reason for device code to end the job.
enum class Alarm : uint32_t {
  none,
  global_exit,
  bad_pe,
  no_atomics,
  bad_signal_op,
  bad_comparison
};

/// One word of host memory that the library watches: an Alarm in the high half, its detail in the
/// low. A single store raises it, so racing threads cannot mix their reports.
using AlarmWord = uint64_t;

namespace proxy {
struct PackedRequest;
struct Receipt;
struct RingCounters;
struct RingProgress;
}  // namespace proxy

/// The rings by which threads reach the proxy (transport/proxy_ring.h). The first three arrays have
/// an entry for each slot of each ring, and the others one for each ring.
struct ProxyQueues {
  proxy::PackedRequest* requests = nullptr;
  proxy::Receipt* receipts = nullptr;
  char* payloads = nullptr;
  proxy::RingProgress* progress = nullptr;
  proxy::RingCounters* counters = nullptr;
  uint32_t depth = 0;  ///< a power of two, or 0 in a job that needs no proxy
};

namespace ibgda {
struct QueuePair;
struct StatusPage;
struct Activity;
}  // namespace ibgda

/// The queues by which threads reach the NICs (transport/ibgda_queue.h and ibgda_memory.h).
struct IbgdaQueues {
  ibgda::QueuePair* pairs = nullptr;    ///< `lanes` for each PE
  char* rings = nullptr;                ///< `depth` blocks for each pair
  ibgda::StatusPage* status = nullptr;  ///< one for each pair
  ibgda::Activity* activity = nullptr;
  const uint64_t* chunks = nullptr;
  char* staging = nullptr;
  uint32_t* tray_locks = nullptr;
  uint32_t lanes = 0;  ///< a multiple of `rails`, or 0 in a job without IBGDA
  // These four are powers of two.
  uint32_t rails = 0;
  uint32_t depth = 0;
  uint32_t trays = 0;
  uint32_t slot_bytes = 0;
  uint8_t activity_shift = 0;           ///< 2 to this power pairs share a bit of `activity`
  bool has_big_endian_replies = false;  ///< to 8-byte atomics
  bool can_read_heap = false;           ///< whether a host thread can, by loads
};

struct DeviceState {
  uint32_t layout_version = kDeviceLayoutVersion;
  int32_t my_pe = -1;
  int32_t n_pes = 0;

  /// The heaps of `window_pes` PEs from `window_first` on are mapped `window_stride` apart, so that
  /// their addresses need no table. `atomic_window_pes` is the same count, or 0 if atomics to any
  /// of them take another route.
  int32_t window_first = 0;
  uint32_t window_pes = 0;
  uint32_t atomic_window_pes = 0;
  int64_t window_stride = 0;
  const PeerRoute* routes = nullptr;  ///< one for each PE

  char* heap = nullptr;
  uint64_t heap_span = 0;  ///< the bytes that the heap can grow to

  char* teams = nullptr;  ///< one TeamBlock for each handle, inside the heap
  uint32_t team_handles = 0;

  AlarmWord* alarm = nullptr;
  ProxyQueues proxy;
  IbgdaQueues ibgda;  ///< a job has these or the proxy, never both

  [[nodiscard]] WARPSHMEM_INLINE bool is_symmetric(const void* address) const {
    return address_bits(address) - address_bits(heap) < heap_span;
  }
};
static_assert(sizeof(DeviceState) == 208,
              "every file of a program holds a copy in constant memory");

}  // namespace warpshmem
