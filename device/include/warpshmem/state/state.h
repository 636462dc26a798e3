// What device code knows of its job. The library fills it in at init.
#pragma once

#include "../primitives/atomic.h"
#include "heap_page_table.h"
#include "reports.h"

namespace warpshmem {

/// Changes with the layout of anything that device code shares with the library.
constexpr uint32_t kDeviceLayoutVersion = 10;

enum class TransportId : uint8_t { none, p2p, ibgda, proxy };

struct PeerRoute {
  int64_t heap_distance;  ///< from our heap to our mapping of the peer's, if `data` is p2p
  TransportId data;
  TransportId atomics;

  /// With no route for atomics, only a GPU's own can race with a plain access, and none tears it.
  [[nodiscard]] WARPSHMEM_INLINE TransportId transport_for(const Atomic& atomic) const {
    return atomics == TransportId::none && atomic.is_plain() ? data : atomics;
  }
};
static_assert(sizeof(PeerRoute) == 16);

/// The transports that a file can leave out, as bits.
constexpr uint16_t kIbgdaBit = 1;
constexpr uint16_t kProxyBit = 2;

/// Those that this file's device code has left out.
constexpr uint16_t kDroppedTransports = 0
#if defined(__CUDACC__) && defined(WARPSHMEM_NO_IBGDA)
                                        | kIbgdaBit
#endif
#if defined(__CUDACC__) && defined(WARPSHMEM_NO_PROXY)
                                        | kProxyBit
#endif
    ;

struct AbortFlag;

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
  AbortFlag* abort_flag = nullptr;  ///< the job's
  uint32_t depth = 0;               ///< a power of two, or 0 in a job that needs no proxy
};

namespace ibgda {
struct QueuePair;
struct StatusPage;
struct Activity;
}  // namespace ibgda

/// The queues by which threads reach the NICs (transport/ibgda_queue.h and ibgda_memory.h).
struct IbgdaQueues {
  uint32_t pairs_per_pe = 0;            ///< a multiple of `rails`, or 0 in a job without IBGDA
  uint32_t rails = 0;                   ///< a power of two
  ibgda::QueuePair* pairs = nullptr;    ///< `pairs_per_pe` for each PE
  char* rings = nullptr;                ///< `depth` WQEBBs for each pair
  ibgda::StatusPage* status = nullptr;  ///< one for each pair
  ibgda::Activity* activity = nullptr;
  const uint64_t* chunks = nullptr;
  char* staging = nullptr;
  uint32_t* bounce_locks = nullptr;
  // These three are powers of two.
  uint32_t depth = 0;
  uint32_t bounce_groups = 0;
  uint32_t slot_bytes = 0;
  uint8_t activity_shift = 0;           ///< 2 to this power pairs share a bit of `activity`
  bool has_big_endian_replies = false;  ///< to 8-byte atomics
  bool can_read_heap = false;           ///< whether a host thread can, by loads
  AbortFlag* abort_flag = nullptr;      ///< the job's
};

/// The handles from NVSHMEM_TEAM_MC_SHARED on that are further names of NVSHMEM_TEAM_SHARED. They
/// take no memory, and do not count against NVSHMEM_MAX_TEAMS.
constexpr uint32_t kTeamAliases = NVSHMEM_TEAMS_MIN - NVSHMEM_TEAM_MC_SHARED;

/// The place of a handle's team among those in DeviceState::teams.
WARPSHMEM_INLINE uint32_t team_slot(int handle) {
  if (handle < NVSHMEM_TEAM_MC_SHARED) return static_cast<uint32_t>(handle);
  const auto number = static_cast<uint32_t>(here_under_clang(handle));
  return number < NVSHMEM_TEAMS_MIN ? uint32_t{NVSHMEM_TEAM_SHARED} : number - kTeamAliases;
}

struct DeviceState {
  uint32_t layout_version = kDeviceLayoutVersion;
  uint8_t dropped_transports = 0;  ///< set by the module, and kept by the library
  bool is_tma_off = false;         ///< by NVSHMEM_TMA_POLICY
  uint16_t channels = 0;           ///< to each PE, as the settings ask
  int32_t my_pe = 0;
  int32_t n_pes = 0;

  /// The heaps of `range_pes` PEs from `range_first` on are mapped `range_stride` apart, so that
  /// their addresses need no table. `atomic_range_pes` is the same count, or 0 if atomics to any
  /// of them take another route.
  int32_t range_first = 0;
  uint32_t range_pes = 0;
  uint32_t atomic_range_pes = 0;
  uint32_t team_bytes = 0;  ///< of each team's TeamState and scratch memory
  int64_t range_stride = 0;
  const PeerRoute* routes = nullptr;  ///< one for each PE

  char* heap = nullptr;
  uint64_t heap_span = 0;  ///< the bytes that the heap can grow to

  char* teams = nullptr;  ///< `team_bytes` for each team_slot(), inside the heap
  uint32_t team_handles = 0;

  uint32_t watchdog_ticks = 0;  ///< of the watchdog, in clock_ticks(); 0 if it is off

  Reports* reports = nullptr;
  ProxyQueues proxy = {};
  IbgdaQueues ibgda = {};  ///< a job has these or the proxy, never both

  AbortFlag* abort_flag = nullptr;  ///< see primitives/spin.h
  HeapPageTable pages = {};

  [[nodiscard]] WARPSHMEM_INLINE bool is_symmetric(const void* address) const {
    return address_bits(address) - address_bits(heap) < heap_span;
  }

  /// Where the team at team_slot(handle) starts. nvcc would work a slot out ahead of a program's
  /// loop, and keep it in a register, so its code corrects the address and not the handle.
  [[nodiscard]] WARPSHMEM_INLINE char* team_address(int handle) const {
    if (kByClang) return teams + uint64_t{team_slot(handle)} * team_bytes;
    char* const address = teams + uint64_t{static_cast<uint32_t>(handle)} * team_bytes;
    if (handle < NVSHMEM_TEAM_MC_SHARED) return address;
    return no_hoist(handle >= NVSHMEM_TEAMS_MIN
                        ? address - uint64_t{kTeamAliases} * team_bytes
                        : teams + uint64_t{NVSHMEM_TEAM_SHARED} * team_bytes);
  }

  /// Whether the program may name the whole range in a call.
  [[nodiscard]] WARPSHMEM_INLINE bool heap_holds(const void* address, size_t bytes) const {
    return pages.serves_program(address_bits(address) - address_bits(heap), bytes);
  }
};
static_assert(sizeof(DeviceState) == 256,
              "every file of a program holds a copy in constant memory");

}  // namespace warpshmem
