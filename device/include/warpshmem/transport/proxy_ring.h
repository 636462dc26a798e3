// A ring of requests in host memory, which any number of threads fill and the proxy empties.
//
// A poster takes a ticket, waits until the ticket's slot is free, and writes it. The proxy takes
// requests in ticket order, and counts those that are complete at their targets. So one comparison
// of two counters tells that every thread's requests are done.
#pragma once

#include "../primitives/coalesced_group.h"
#include "../primitives/counter.h"
#include "../primitives/spin.h"
#include "../state/state.h"
#include "buffer_table.h"
#include "proxy_request.h"

namespace warpshmem::proxy {

/// One peer's requests all take one ring, which keeps them in order.
constexpr unsigned kNetworkRings = 4;
/// Atomics on heaps that are also mapped. A fence must wait for these, and for no others.
constexpr unsigned kMappedRing = kNetworkRings;
constexpr unsigned kRings = kNetworkRings + 1;

/// Tickets wrap, so they are compared by their difference.
WARPSHMEM_INLINE int64_t tickets_between(uint64_t earlier, uint64_t later) {
  return static_cast<int64_t>(later - earlier);
}

/// The posters' side of a ring. It is in their own memory, so a GPU posts without a PCIe read.
struct alignas(128) RingCounters {
  uint64_t next_ticket;
  uint64_t seen_completed;  ///< some value that RingProgress::completed has had
  uint64_t is_polled;       ///< 1 while a thread is bringing that up to date
};

/// ProxyQueues::counters points at one.
struct PosterMemory {
  RingCounters counters[kRings];
  BufferTable buffers;  ///< with no shifts
};

WARPSHMEM_INLINE const BufferTable& buffer_table(const ProxyQueues& queues) {
  return reinterpret_cast<const PosterMemory*>(queues.counters)->buffers;
}

/// The proxy's side.
struct alignas(128) RingProgress {
  uint64_t completed;  ///< every earlier ticket is complete, and its slot free
};

struct Receipt {
  uint64_t answered;  ///< the ticket whose source is free, or whose data has come
  uint64_t taken;     ///< the ticket whose poster has finished with the payload
};

class Ring {
 public:
  WARPSHMEM_INLINE Ring(const ProxyQueues& queues, unsigned index)
      : queues_(queues), index_(index) {}

  [[nodiscard]] WARPSHMEM_INLINE uint64_t* completed() const {
    return &queues_.progress[index_].completed;
  }
  [[nodiscard]] WARPSHMEM_INLINE PackedRequest* request(uint64_t ticket) const {
    return queues_.requests + slot(ticket);
  }
  [[nodiscard]] WARPSHMEM_INLINE Receipt* receipt(uint64_t ticket) const {
    return queues_.receipts + slot(ticket);
  }
  [[nodiscard]] WARPSHMEM_INLINE char* payload(uint64_t ticket) const {
    return queues_.payloads + size_t{slot(ticket)} * kPayloadBytes;
  }
  [[nodiscard]] WARPSHMEM_INLINE uint64_t lap(uint64_t ticket) const {
    return (ticket & queues_.depth) != 0 ? 1 : 0;
  }

  /// Gives a ticket whose slot is free. A full ring makes it wait. A warp takes its tickets with
  /// one atomic, and waits as one where the ring can hold them all: threads that part here would
  /// post one by one from then on.
  [[nodiscard]] WARPSHMEM_INLINE uint64_t reserve() const {
    const CoalescedGroup lanes = CoalescedGroup::alike(index_);
    uint64_t first = 0;
    if (lanes.place() == 0) first = fetch_add(counters().next_ticket, lanes.count());
    first = lanes.from_first(first);
    const bool all_fit = lanes.count() <= queues_.depth;
    await_completion(first + (all_fit ? lanes.count() : lanes.place() + 1) - queues_.depth);
    if (all_fit) lanes.sync();
    return first + lanes.place();
  }

  /// Pairs with the acquires in RingReader::next. Any payload needs a release_fence() first.
  WARPSHMEM_INLINE void publish(uint64_t ticket, const Request& content) const {
    if (has_given_up(queues_.abort_flag)) return;
    const PackedRequest packed = PackedRequest::pack(content, lap(ticket));
    store_pair_after_fence(&request(ticket)->halves[0], packed.halves[0]);
    store_pair_after_fence(&request(ticket)->halves[1], packed.halves[1]);
  }

  WARPSHMEM_INLINE uint64_t post(const Request& content) const {
    const uint64_t ticket = reserve();
    publish(ticket, content);
    return ticket;
  }

  /// Pairs with the release in RingReader::release.
  [[nodiscard]] WARPSHMEM_INLINE bool is_answered(uint64_t ticket) const {
    return tickets_between(ticket, load_acquire(&receipt(ticket)->answered, 8)) >= 0;
  }
  WARPSHMEM_INLINE void await_answer(uint64_t ticket) const {
    spin_until(
        queues_.abort_flag, [&] { return is_answered(ticket); },
        [&](Backoff& backoff) {
          backoff.pause_behind(load_relaxed(&counters().next_ticket, 8) - ticket);
        });
  }

  /// Ends a request that fetches. Pairs with the acquire in RingReader::retire.
  WARPSHMEM_INLINE void give_back(uint64_t ticket) const {
    release_fence();
    store_after_fence(&receipt(ticket)->taken, ticket, 8);
  }

  /// False if every request is known to be complete.
  [[nodiscard]] WARPSHMEM_INLINE bool may_be_busy() const {
    const uint64_t end = load_relaxed(&counters().next_ticket, 8);
    return tickets_between(load_acquire(&counters().seen_completed, 8), end) > 0;
  }

  /// Waits for every request that has a ticket by now.
  WARPSHMEM_INLINE void drain() const {
    await_completion(load_relaxed(&counters().next_ticket, 8));
  }

 private:
  [[nodiscard]] WARPSHMEM_INLINE RingCounters& counters() const {
    return queues_.counters[no_hoist(index_)];
  }
  [[nodiscard]] WARPSHMEM_INLINE uint32_t slot(uint64_t ticket) const {
    return index_ * queues_.depth + (static_cast<uint32_t>(ticket) & (queues_.depth - 1));
  }

  /// Pairs with the release in RingReader::retire, by way of look_at_progress().
  WARPSHMEM_INLINE void await_completion(uint64_t end) const {
    int64_t left = 0;
    const auto is_complete = [&] {
      left = tickets_between(load_acquire(&counters().seen_completed, 8), end);
      return left <= 0;
    };
    spin_until(queues_.abort_flag, is_complete, [&](Backoff& backoff) {
      if (!look_at_progress()) backoff.pause_behind(static_cast<uint64_t>(left));
    });
  }

  /// Tells whether there was news. One thread looks at a time: a GPU's reads of one word of host
  /// memory queue up, and every fence on the GPU would wait for that queue.
  [[nodiscard]] WARPSHMEM_INLINE bool look_at_progress() const {
    RingCounters& shared = counters();
    if (load_relaxed(&shared.is_polled, 8) != 0 || exchange(shared.is_polled, 1) != 0) {
      return false;
    }
    const uint64_t seen = load_acquire(completed(), 8);
    const bool is_news = seen != load_relaxed(&shared.seen_completed, 8);
    if (is_news) {
      release_fence();
      store_after_fence(&shared.seen_completed, seen, 8);
    }
    store_after_fence(&shared.is_polled, 0, 8);
    return is_news;
  }

  const ProxyQueues& queues_;
  unsigned index_;
};

}  // namespace warpshmem::proxy
