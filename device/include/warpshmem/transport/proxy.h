// The device half of the proxy transport: each operation becomes requests to a CPU thread. The
// members are those of P2p.
//
// The proxy lands an atomic or a signal after earlier puts and atomics to the same PE, unless the
// two name different channels.
#pragma once

#include "../copy/partial.h"
#include "../operations/strided.h"
#include "../primitives/group.h"
#include "proxy_ring.h"

namespace warpshmem {

class Proxy {
 public:
  using Kind = proxy::Request::Kind;

  /// `is_mapped` if only atomics come this way, and data goes by P2P.
  WARPSHMEM_INLINE Proxy(const DeviceState& state, int pe, bool is_mapped,
                         int channel = NVSHMEMX_QP_ANY)
      : state_(state), pe_(pe), channel_(channel), is_mapped_(is_mapped) {}

  WARPSHMEM_INLINE void put(GroupPlace group, void* to, const void* from, size_t bytes,
                            Completion completion, bool is_registered = false) const {
    const size_t most = completion == Completion::blocking
                            ? most_in_slots(group)
                            : smaller(most_in_slots(group), size_t{kLeastRow - 1});
    put_either_way(group, to, from, bytes, completion,
                   bytes > most && (is_registered || proxy_reaches(from)));
  }

  WARPSHMEM_INLINE void get(GroupPlace group, void* to, const void* from, size_t bytes,
                            Completion completion, bool is_registered = false) const {
    const bool comes_in_slot = completion == Completion::blocking && bytes <= kPayload;
    if (!comes_in_slot && (is_registered || proxy_reaches(to))) {
      if (group.rank() == 0) by_reference(Kind::get, from, to, bytes, completion, kOnHost);
      return;
    }
    WARPSHMEM_NO_UNROLL
    for (size_t done = group.rank() * kPayload; done < bytes; done += group.size() * kPayload) {
      read(advance(to, done), advance(from, done), piece_of(bytes - done));
    }
  }

  WARPSHMEM_INLINE void put_strided(GroupPlace group, const StridedWords& words) const {
    WARPSHMEM_NO_UNROLL
    for (size_t i = group.rank(); i < words.count(); i += group.size()) {
      store(words.to(i), PlainAccess::load(words.from(i), words.width()), words.width());
    }
  }

  WARPSHMEM_INLINE void get_strided(GroupPlace group, const StridedWords& words) const {
    WARPSHMEM_NO_UNROLL
    for (size_t i = group.rank(); i < words.count(); i += group.size()) {
      get(Thread{}, words.to(i), words.from(i), words.width(), Completion::at_quiet);
    }
    if (group.rank() < words.count()) ring().drain();
  }

  WARPSHMEM_INLINE void store(void* to, uint64_t bits, unsigned width) const {
    ring().post({Kind::write, pe_, offset_of(to), width, {bits, 0}});
  }

  /// The stores of a warp to consecutive words become one request.
  WARPSHMEM_INLINE void store_among_neighbours(void* to, uint64_t bits, unsigned width) const {
    const CoalescedGroup run = CoalescedGroup::alike(static_cast<uint64_t>(pe_) << 4 | width)
                                   .if_consecutive(address_bits(to), width);
    const bool merges = !kOnHost && run.count() * width > sizeof(Vector);
    const bool posts = !merges || run.place() == 0;
    uint64_t ticket = posts ? ring().reserve() : 0;
    if (merges) {
      run.sync();
      ticket = run.from_first(ticket);
      if (!has_given_up(state_.abort_flag)) {
        PlainAccess::store(ring().payload(ticket) + size_t{run.place()} * width, bits, width);
      }
      run.sync();
      release_fence();
    }
    const unsigned bytes = merges ? run.count() * width : width;
    if (posts) ring().publish(ticket, {Kind::write, pe_, offset_of(to), bytes, {bits, 0}});
  }

  /// The warps of the library's kernels write a short payload into slots themselves.
  template <class Group>
  WARPSHMEM_INLINE void put_and_set(const Group& group, void* to, const void* from, size_t bytes,
                                    uint64_t* flag, uint64_t value) const {
    if constexpr (Group::kLanes > 1) {
      put_either_way(group, to, from, bytes, Completion::at_quiet,
                     bytes > most_in_slots(group) && proxy_reaches(from));
      group.sync();
      if (group.rank() != 0) return;
    }
    // One loop posts both requests, so that the ring's code is inlined once.
    const bool puts = Group::kLanes == 1 && bytes != 0;
    if (puts) release_fence();
    WARPSHMEM_NO_UNROLL
    for (bool is_put = puts;; is_put = false) {
      const uint64_t ticket = ring().reserve();
      ring().publish(ticket, {is_put ? Kind::put : Kind::atomic,
                              pe_,
                              offset_of(is_put ? to : flag),
                              is_put ? 0U : 8U,
                              {is_put ? address_bits(from) : value, is_put ? bytes : 0},
                              false,
                              AtomicOp::swap,
                              kOnHost});
      if (!is_put) return;
    }
  }

  WARPSHMEM_INLINE void move_between_heaps(bool puts, void* to, const void* from,
                                           size_t bytes) const {
    by_reference(puts ? Kind::put : Kind::get, puts ? to : from, puts ? from : to, bytes,
                 Completion::at_quiet, kOnHost);
  }

  [[nodiscard]] WARPSHMEM_INLINE uint64_t load(const void* from, unsigned width) const {
    return fetch(ring().post({Kind::read, pe_, offset_of(from), width, {}, true}), width);
  }

  WARPSHMEM_INLINE uint64_t atomic(const Atomic& atomic) const {
    if (atomic.follows_puts && is_mapped_) release_fence();
    const uint64_t ticket = ring().post({Kind::atomic,
                                         pe_,
                                         offset_of(atomic.address),
                                         atomic.width,
                                         {atomic.operand, atomic.expected},
                                         atomic.fetches,
                                         atomic.op,
                                         false,
                                         false,
                                         proxy::channel_number(channel_)});
    return atomic.fetches ? fetch(ticket, atomic.width) : 0;
  }

  /// Completes what has been posted for this peer, and for those that share its ring.
  WARPSHMEM_INLINE void drain() const { ring().drain(); }

  /// A put or get whose local buffer the proxy reads or writes itself.
  WARPSHMEM_INLINE void by_reference(Kind kind, const void* remote, const void* local, size_t bytes,
                                     Completion completion, bool local_on_host) const {
    const bool blocks = completion == Completion::blocking;
    release_fence();
    const uint64_t ticket = ring().post({kind,
                                         pe_,
                                         offset_of(remote),
                                         0,
                                         {address_bits(local), bytes},
                                         blocks,
                                         {},
                                         local_on_host,
                                         completion == Completion::batched,
                                         proxy::channel_number(channel_)});
    if (blocks) ring().await_answer(ticket);
  }

  /// The proxy holds no request across a fence.
  static WARPSHMEM_INLINE void end_batches(const ProxyQueues& queues) {
    WARPSHMEM_NO_UNROLL
    for (unsigned index = 0; index < proxy::kNetworkRings; ++index) {
      const proxy::Ring ring(queues, index);
      if (ring.may_be_busy()) ring.post({Kind::fence});
    }
  }

  /// Orders earlier requests before later ones, and before later stores to a mapped heap.
  static WARPSHMEM_INLINE void fence(const ProxyQueues& queues) {
    end_batches(queues);
    proxy::Ring(queues, proxy::kMappedRing).drain();
  }

  static WARPSHMEM_INLINE void drain_all(const ProxyQueues& queues) {
    WARPSHMEM_NO_UNROLL
    for (unsigned index = 0; index < proxy::kRings; ++index) proxy::Ring(queues, index).drain();
  }

 private:
  static constexpr size_t kPayload = proxy::kPayloadBytes;
  /// Rows that nobody waits for go by reference from this length on. A NIC then reads them in
  /// place, and a copy engine takes many in a batch. Slots carry only 1.7 GB/s (random-put on an
  /// H200).
  static constexpr size_t kLeastRow = 1024;

  /// A warp writes one slot for each thread sooner than the proxy could fetch the data.
  static WARPSHMEM_INLINE size_t most_in_slots(GroupPlace group) {
    return kPayload * smaller(group.size(), 32U);
  }

  WARPSHMEM_INLINE void put_either_way(GroupPlace group, void* to, const void* from, size_t bytes,
                                       Completion completion, bool is_by_reference) const {
    if (is_by_reference) {
      if (group.rank() == 0) by_reference(Kind::put, to, from, bytes, completion, kOnHost);
      return;
    }
    WARPSHMEM_NO_UNROLL
    for (size_t done = group.rank() * kPayload; done < bytes; done += group.size() * kPayload) {
      write(advance(to, done), advance(from, done), piece_of(bytes - done), completion);
    }
  }

  /// A kernel moves other memory through the slots itself, unless it is registered. That of
  /// cudaMalloc belongs to the program's context, which a cudaFree or a first launch holds until
  /// this very kernel has ended.
  [[nodiscard]] WARPSHMEM_INLINE bool proxy_reaches(const void* local) const {
    return kOnHost || state_.is_symmetric(local);
  }

  [[nodiscard]] WARPSHMEM_INLINE proxy::Ring ring() const {
    return {state_.proxy, is_mapped_ ? proxy::kMappedRing
                                     : no_hoist(static_cast<uint32_t>(pe_)) % proxy::kNetworkRings};
  }
  [[nodiscard]] WARPSHMEM_INLINE uint64_t offset_of(const void* symmetric) const {
    return address_bits(symmetric) - address_bits(state_.heap);
  }
  static WARPSHMEM_INLINE unsigned piece_of(size_t bytes) {
    return static_cast<unsigned>(bytes < kPayload ? bytes : kPayload);
  }

  WARPSHMEM_INLINE void write(void* to, const char* from, unsigned bytes,
                              Completion completion) const {
    const uint64_t ticket = ring().reserve();
    if (has_given_up(state_.abort_flag)) return;
    const bool needs_payload = bytes > sizeof(Vector);
    Vector last = {};
    for_each_vector(Thread{}, bytes, [&](unsigned offset) {
      last = load_partial(from + offset, vector_bytes(offset, bytes));
      if (needs_payload) PlainAccess::store(ring().payload(ticket) + offset, last);
    });
    if (needs_payload) release_fence();
    ring().publish(ticket, {Kind::write,
                            pe_,
                            offset_of(to),
                            bytes,
                            last,
                            false,
                            {},
                            false,
                            completion == Completion::batched});
  }

  WARPSHMEM_INLINE void read(char* to, const void* from, unsigned bytes) const {
    const uint64_t ticket = ring().post({Kind::read, pe_, offset_of(from), bytes, {}, true});
    ring().await_answer(ticket);
    for_each_vector(Thread{}, bytes, [&](unsigned offset) {
      store_partial(to + offset, PlainAccess::load(ring().payload(ticket) + offset),
                    vector_bytes(offset, bytes));
    });
    ring().give_back(ticket);
  }

  [[nodiscard]] WARPSHMEM_INLINE uint64_t fetch(uint64_t ticket, unsigned width) const {
    ring().await_answer(ticket);
    const uint64_t bits = PlainAccess::load(ring().payload(ticket), width);
    ring().give_back(ticket);
    return bits;
  }

  const DeviceState& state_;
  int pe_;
  int channel_;
  bool is_mapped_;
};

}  // namespace warpshmem
