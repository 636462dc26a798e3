// The proxy's end of the request rings (warpshmem/transport/proxy_ring.h).
#pragma once

#include <vector>

#include "transports/host_pages.h"
#include "warpshmem/transport/proxy_ring.h"

namespace warpshmem::proxy {

/// Just short of the wrap, so that every job shows that tickets may wrap.
inline constexpr std::uint64_t kFirstTicket = std::uint64_t{0} - 100;

/// The memory of one set of rings: for the kernels of `gpu`, or with none for host threads.
class RingSet {
 public:
  RingSet(std::uint32_t depth, GpuAccess* gpu);
  RingSet(const RingSet&) = delete;
  RingSet& operator=(const RingSet&) = delete;

  [[nodiscard]] const ProxyQueues& queues() const { return queues_; }

 private:
  PosterMemory host_memory_{};
  HostPages pages_;
  Undo gpu_memory_;
  ProxyQueues queues_;
};

/// Waits for the requests that have been written by now. Unlike Ring::drain it reads only host
/// memory, so the host can use it on the kernels' rings.
void await_published(const ProxyQueues& queues, AbortFlag* abort_flag);

/// What is left to do for a request is counted in holds. A local one keeps its poster waiting, and
/// either kind keeps it from being complete.
enum class Hold : std::uint8_t { local, remote };

class RingReader {
 public:
  RingReader(const ProxyQueues& queues, unsigned index);

  /// The request with the next ticket, if it has been written. It starts with one local hold.
  [[nodiscard]] bool next(Request& request, std::uint64_t& ticket);

  [[nodiscard]] char* payload(std::uint64_t ticket) const { return ring_.payload(ticket); }

  void hold(std::uint64_t ticket, Hold kind);
  void release(std::uint64_t ticket, Hold kind);

  /// Frees the slots of the oldest requests that are complete, and tells whether there were any.
  bool retire();

 private:
  struct Entry {
    std::uint32_t local_holds;
    std::uint32_t remote_holds;
    bool awaited;
    bool fetches;
  };

  [[nodiscard]] Entry& entry(std::uint64_t ticket) {
    return entries_[ticket & (entries_.size() - 1)];
  }

  Ring ring_;
  std::vector<Entry> entries_;
  std::uint64_t next_ = kFirstTicket;
  std::uint64_t completed_ = kFirstTicket;
};

/// One request in its ring.
struct Claim {
  RingReader* ring = nullptr;
  std::uint64_t ticket = 0;

  [[nodiscard]] char* payload() const { return ring->payload(ticket); }
  /// Gives itself, for whatever will release the hold.
  [[nodiscard]] Claim held(Hold kind) const {
    ring->hold(ticket, kind);
    return *this;
  }
  void release(Hold kind) const { ring->release(ticket, kind); }
};

}  // namespace warpshmem::proxy
