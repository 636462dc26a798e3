// The host half of a transport. Its device half is a handle that the Router gives out
// (warpshmem/transport/). Transports know nothing of each other and make no collective call: the
// job carries their keys between PEs, and agrees on the status of each step.
#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "runtime/base/settings.h"
#include "runtime/heap/heap_mappings.h"
#include "runtime/topology/gpu_link.h"
#include "transports/gpu_access.h"
#include "transports/local_buffer.h"
#include "warpshmem/state/state.h"

namespace warpshmem {

class KernelAccess;

/// A dead process breaks its links too, and the control plane's report of it says more than ours.
inline constexpr std::chrono::seconds kGraceForOtherCause(1);

/// Where a PE runs.
struct Place {
  std::string host;
  int node = 0;  ///< nodes are numbered in the order of their first PE
  int slot = 0;  ///< the PE's rank on its node

  struct InNvlinkDomain {
    int first_node;
    int slot;  ///< the PE's rank there
  };
  /// Only if that has other nodes too.
  std::optional<InNvlinkDomain> nvlink = {};

  /// The PEs of a mapping domain may map each other's heaps. It has the number of its first node.
  [[nodiscard]] int mapping_domain() const { return nvlink ? nvlink->first_node : node; }
  [[nodiscard]] int heap_slot() const { return nvlink ? nvlink->slot : slot; }
  [[nodiscard]] bool may_map(const Place& other) const {
    return mapping_domain() == other.mapping_domain();
  }
};

/// What a transport is made from. All of it outlives the transport.
struct TransportContext {
  const Settings& settings;
  int my_pe;
  const std::vector<Place>& places;
  HeapMappings& heap;
  std::size_t heap_span;
  bool heap_in_host_memory;
  GpuAccess* gpu;         ///< null on the CPU backend
  KernelAccess* kernels;  ///< likewise
  std::function<GpuLink(int pe)> link_to;
  /// Aborts the job, from any thread. It returns unless that ends the process.
  std::function<void(const Error&)> fail;
  /// Once this is true a trial gives up, with any error: the job's abort has the real cause.
  std::function<bool()> has_job_ended;
  /// As Control::ping_all(), from any thread.
  std::function<std::uint64_t()> ping_all;

  [[nodiscard]] const Place& place(int pe) const { return places[static_cast<std::size_t>(pe)]; }

  /// Waits kGraceForOtherCause, or until the job has ended, whose owner may be waiting to close it.
  void await_other_cause() const {
    for (const Deadline grace = Deadline::after(kGraceForOtherCause);
         !grace.passed() && !has_job_ended();) {
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
  }
};

/// What the device half of the transports needs.
struct Publication {
  DeviceState state;
  std::vector<PeerRoute> routes;
  ProxyQueues host_queues;  ///< for host threads; `state` has the kernels'
  IbgdaQueues host_ibgda;   ///< likewise
};

/// What a transport can do towards one peer, and why not more.
struct Reach {
  bool data = false;
  bool atomics = false;
  std::string limit;  ///< with the remedy, if there is one
};

/// Copies one word of at most 16 bytes, which others may be changing.
using WordReader = std::function<void(void* to, const void* from, std::size_t bytes)>;

template <class Word>
[[nodiscard]] Word value_of(const Word& word, const WordReader& read) {
  Word copy{};
  read(&copy, &word, sizeof word);
  return copy;
}

/// Some drivers give a dma-buf only a length of 32 bits.
inline constexpr std::size_t kMostRegisteredBytes = std::size_t{2} << 30;

/// The parts of a segment that are each registered with a NIC as one.
[[nodiscard]] inline std::vector<Segment> registrations_of(Segment segment) {
  std::vector<Segment> parts;
  for (std::size_t start = segment.offset; start < segment.end(); start += kMostRegisteredBytes) {
    parts.push_back({start, std::min(kMostRegisteredBytes, segment.end() - start)});
  }
  return parts;
}

/// The same for a buffer. All parts but the first start at a multiple of kHeapPage.
[[nodiscard]] inline std::vector<LocalBuffer> registrations_of(const LocalBuffer& buffer) {
  const std::size_t inset = address_bits(buffer.start) % kHeapPage;
  std::vector<LocalBuffer> parts;
  for (const Segment pages : registrations_of(Segment{0, inset + buffer.bytes})) {
    const std::size_t first = std::max(pages.offset, inset);
    parts.push_back({buffer.start + (first - inset), pages.end() - first, buffer.memory});
  }
  return parts;
}

/// One PE's memory in a window. Requests name it by offsets beyond the heap's span, which lie in
/// their pages as its addresses do.
struct WindowPlace {
  Segment window;  ///< in whole pages, and the same on all PEs
  Segment part;
};

struct WindowKeys {
  Bytes for_peers;
  /// If our own requests may take the memory as their local end: what they add to its addresses.
  std::optional<std::uint64_t> shift;
};

/// RMA is a faster path that a transport could do without. It is tested second.
enum class TrafficTest { messages, rma };

class Transport {
 public:
  virtual ~Transport() = default;

  [[nodiscard]] virtual TransportId id() const = 0;
  [[nodiscard]] virtual const char* name() const = 0;
  /// What this PE connects from, such as a NIC, and the same with how it works here, for messages.
  [[nodiscard]] virtual std::string endpoint() const = 0;
  [[nodiscard]] virtual std::string description() const { return endpoint(); }
  /// The ports or devices that this PE sends from.
  [[nodiscard]] virtual std::vector<std::string> nics() const { return {}; }
  /// For the watchdog's thread: the queues of `state` whose requests may not all be complete.
  [[nodiscard]] virtual std::vector<std::string> busy_queues(const DeviceState& /*state*/,
                                                             const WordReader& /*read*/) const {
    return {};
  }

  /// Opens one of our segments to peers, and gives the key that they attach it with. For the first
  /// segment the key also holds whatever addresses a peer needs to connect.
  [[nodiscard]] virtual Bytes expose(Segment segment) = 0;

  /// Tries `pe` with the key of its first segment. It is asked for every PE, ourselves included.
  [[nodiscard]] virtual Reach probe(int pe, Segment first, ByteView key) = 0;

  /// For a transport with a connection of its own to each PE: what each needs to know of that, in
  /// equal pieces by PE. It is empty on all PEs or on none.
  [[nodiscard]] virtual Bytes connection_pieces() const { return {}; }
  /// After all probes, with the piece that each PE has for us.
  virtual void connect(ByteView /*pieces*/) {}

  /// Once all PEs have probed and connected: throws unless traffic really flows.
  virtual void verify() {}
  /// The same for a test that depends on the peers' threads, and so may take as long as any phase
  /// of init. It waits for a moment, and tells whether the test has passed by now. It is called
  /// until that holds on all PEs, so that the failure of one ends the wait of all.
  [[nodiscard]] virtual bool has_passed(TrafficTest /*test*/) { return true; }

  /// Makes a segment of `pe` reachable, if it is not yet. Called only for PEs routed this way.
  virtual void attach(int pe, Segment segment, ByteView key) = 0;

  /// Undoes expose() and every attach() of `segment`, whichever have happened. Mappings are the
  /// heap's to undo.
  virtual void withdraw(Segment /*segment*/) noexcept {}

  /// For a job that has failed, from any thread. Once it returns, no request reads or writes memory
  /// outside the heap and the registered buffers, so the calls that made them may give up.
  virtual void halt() noexcept {}

  /// After publish(): lets puts and gets use the buffer as they do the heap, and gives no peer
  /// access to it. Throws with the reason if it cannot.
  virtual void register_buffer(const LocalBuffer& /*buffer*/) {}
  /// Undoes as much of that as has happened. No call may be using the buffer.
  virtual void unregister_buffer(const LocalBuffer& /*buffer*/) {}

  // Only a network has these four, which come after publish().

  /// Takes offsets for a window, in whole pages. PEs that make the same calls get the same ones.
  [[nodiscard]] virtual std::optional<Segment> reserve_window(std::size_t /*bytes*/) { return {}; }
  /// Opens our memory to peers, also if it is empty.
  [[nodiscard]] virtual WindowKeys expose_window(WindowPlace /*place*/,
                                                 const LocalBuffer& /*memory*/) {
    return {};
  }
  virtual void attach_window(int /*pe*/, WindowPlace /*place*/, ByteView /*keys*/) {}
  /// Undoes as much of those three as has happened. No later request reaches the memory.
  virtual void withdraw_window(Segment /*window*/) noexcept {}

  /// Adds its part. The routes already name the transports of each PE.
  virtual void publish(Publication& to) = 0;
};

}  // namespace warpshmem
