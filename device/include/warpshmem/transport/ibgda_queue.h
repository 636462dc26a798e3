// The send queue of a queue pair, which any number of threads fill and the NIC empties.
//
// Counters count WQEBBs: reserved >= ready >= rung >= done. Posters reserve WQEBBs, write them in
// any order, and then take turns, in the order of their WQEBBs, to declare them ready. Only the one
// whose turn it is rings, so the NIC never sees an index go back. A deferred request leaves the
// ringing to the next poster.
//
// A write or an atomic completes when the target's NIC has it, which may be before its memory has.
// A read runs after all earlier requests of its pair, and pushes their stores ahead of it over the
// PCI bus. So a queue is drained only once a read at its end has completed.
//
// Posters name an endpoint, which is one of the ordered paths to a PE. A reliably connected (RC)
// pair serves one endpoint. A DC initiator serves many, and each of those always takes the same
// initiator. A read flushes only its own target, so there each endpoint is drained by itself.
#pragma once

#include "../operations/requests.h"
#include "../primitives/coalesced_group.h"
#include "../primitives/counter.h"
#include "../primitives/spin.h"
#include "../state/state.h"
#include "ibgda_wqe.h"

namespace warpshmem::ibgda {

/// The posters' side of a queue pair, in their own memory. Counters wrap.
struct alignas(128) QueuePair {
  uint64_t* doorbell;  ///< the NIC's register, or a word that a CPU thread relays to it
  uint32_t number;
  uint32_t staging_key;
  uint32_t flush_key;  ///< for the start of an RC peer's heap

  alignas(32) uint32_t reserved;
  alignas(32) uint32_t progress;  ///< twice `done`, plus 1 while a thread is bringing it up to date
  alignas(128) uint32_t ready;    ///< apart, so that waiters for room do not slow the turns
  uint32_t rung;
  uint32_t deferred;  ///< the end of a request, if all unrung ones up to it are deferred
};
static_assert(sizeof(QueuePair) == 256);

WARPSHMEM_INLINE Completion completion_of(bool waits) {
  return waits ? Completion::blocking : Completion::at_quiet;
}

/// What the NIC shares with us for a queue pair, beside its ring.
struct alignas(4096) StatusPage {
  uint32_t completion[16];           ///< its CQ, which is collapsed: each entry overwrites the last
  alignas(128) uint32_t records[2];  ///< of the receive queue, which it lacks, and the send queue
  alignas(128) uint32_t completion_records[2];
};

/// Which endpoints have had requests since the last quiet, as a tree of bits. It lets a quiet pass
/// over the idle ones.
struct alignas(128) Activity {
  static constexpr unsigned kLeaves = 32;
  static constexpr unsigned kBits = 64 * kLeaves;

  /// A bit for each leaf, and in the high half twice the number of sweeps, plus 1 during one.
  uint64_t root;
  alignas(128) uint64_t leaves[kLeaves];
};

/// One DC target of a peer.
struct alignas(64) DcAddress {
  Vector address_vector[kAddressVectorBytes / 16];
  uint32_t flush_key;  ///< for the start of the peer's heap
};

/// With DC, an array of these follows the Activity.
struct DcEndpoint {
  uint32_t is_unflushed;  ///< posters set it, and only a sweep clears it
  uint32_t address;       ///< the distance in bytes from the Activity to its DcAddress
};

/// The last word of a completion entry.
struct CompletionTail {
  uint32_t bits;

  [[nodiscard]] WARPSHMEM_INLINE unsigned opcode() const { return bits >> 28; }
  [[nodiscard]] WARPSHMEM_INLINE bool is_success() const { return opcode() == 0; }
  [[nodiscard]] WARPSHMEM_INLINE bool is_error() const { return opcode() != 0 && opcode() != 15; }
  [[nodiscard]] WARPSHMEM_INLINE uint32_t wqe_index() const { return big_endian(bits) >> 16; }
  /// How many WQEBBs it shows to be done beyond `done`, a count that was known before it was read.
  [[nodiscard]] WARPSHMEM_INLINE uint32_t news_since(uint32_t done, uint32_t address_wqebbs) const {
    return is_success() ? (wqe_index() + address_wqebbs + 1 - done) & 0xffff : 0;
  }
};

constexpr bool kIsShortOfRegisters = kLoadsGivenUp != 0;

/// In a build that is short of registers, what is read through this is read again at each use.
template <class State>
WARPSHMEM_INLINE const State& reread(const State& state) {
  return (&state)[kIsShortOfRegisters ? zero_here() : 0];
}

/// Stands for the CoalescedGroup of a thread that posts by itself, and takes no registers.
struct LoneThread {
  static WARPSHMEM_INLINE unsigned count() { return 1; }
  static WARPSHMEM_INLINE unsigned place() { return 0; }
  static WARPSHMEM_INLINE bool is_first() { return true; }
  static WARPSHMEM_INLINE void sync() {}
  static WARPSHMEM_INLINE uint64_t from_first(uint64_t value) { return value; }
};

/// The queue of one endpoint. That of a PE's `n`th has the index `pe * pairs_per_pe + n`.
class SendQueue {
 public:
  WARPSHMEM_INLINE SendQueue(const IbgdaQueues& queues, uint32_t index)
      : queues_(queues), index_(index) {}

  [[nodiscard]] WARPSHMEM_INLINE QueuePair& pair() const { return here().pairs[pair_index()]; }

  /// Of a WQE that is no atomic.
  [[nodiscard]] WARPSHMEM_INLINE unsigned plain_wqebbs() const { return 1 + address_wqebbs(); }
  [[nodiscard]] WARPSHMEM_INLINE unsigned address_wqebbs() const { return here().address_wqebbs; }

  /// The threads of this warp that can post together. They pass the same arguments, and are few
  /// enough to leave a quarter of the ring to others.
  [[nodiscard]] WARPSHMEM_INLINE CoalescedGroup coalesce(unsigned wqebbs_each,
                                                         unsigned mode) const {
    const unsigned part = CoalescedGroup::own_number() * 4 * plain_wqebbs() & (0 - here().depth);
    return CoalescedGroup::alike(uint64_t{index_} << 32 | mode << 11 | wqebbs_each << 8 | part);
  }

  /// Posts the Wqe that `describe()` gives in each lane, behind all that was posted before.
  /// Unless it is deferred, the NIC gets to hear of it with no further call. With `Marks`, the
  /// next quiet drains the queue, and without, the NIC has heard of it on return. `atomic_wqebbs`
  /// counts only if it `MayBeAtomic`. Gives the end of the WQEBBs.
  template <bool MayBeAtomic, bool Marks = true, class Coalesced, class Describe>
  WARPSHMEM_INLINE uint32_t post(const Coalesced& lanes, unsigned atomic_wqebbs,
                                 Completion completion, Describe describe) const {
    const bool waits = completion == Completion::blocking;
    const auto wqebbs_each = [&] { return MayBeAtomic ? atomic_wqebbs : plain_wqebbs(); };
    const auto wqebbs = [&] { return lanes.count() * wqebbs_each(); };
    uint32_t first = 0;
    bool is_alone = false;
    if (lanes.is_first()) {
      QueuePair& shared = pair();
      first = fetch_add(shared.reserved, wqebbs());
      // On a GPU the fence below makes this an acquire, and its latency overlaps the next load's.
      const uint32_t ready = kOnHost ? load_acquire(shared.ready) : load_relaxed(shared.ready);
      const uint32_t progress = load_acquire(shared.progress);
      is_alone = ready == first;
      await(first + wqebbs() - here().depth, progress);
      if (Marks) mark_leaf();
    }
    lanes.sync();
    first = static_cast<uint32_t>(lanes.from_first(first));
    const bool gives_up =
        can_give_up(queues_.abort_flag) && lanes.from_first(has_given_up(queues_.abort_flag)) != 0;
    // This comes first, while the Wqe takes no registers.
    if (is_dc() && !gives_up) {
      WARPSHMEM_NO_UNROLL
      for (unsigned wqebb = 0; wqebb < (MayBeAtomic ? atomic_wqebbs : 2); wqebb += 2) {
        writer(0).write_address(first + lanes.place() * wqebbs_each() + wqebb,
                                dc_address().address_vector);
      }
    }
    const uint32_t number = pair().number;
    const Wqe wqe = describe();
    if (gives_up) return first;
    writer(number).write<MayBeAtomic>(first + lanes.place() * wqebbs_each(), wqe,
                                      lanes.place() + 1 == lanes.count());
    lanes.sync();
    if (lanes.is_first()) {
      device_fence();  // for the payloads and the WQEs of all lanes, and the leaf's bit
      if (Marks) mark(&here().activity->root, bit() / 64);
      const bool is_due = (is_alone || await_turn(first, wqebbs()));
      if (waits || !Marks ||
          (is_due && !(completion == Completion::deferred && defer(first, wqebbs())))) {
        ring(first + wqebbs());
      }
      increase(pair().ready, wqebbs());
      if (waits) await(first + wqebbs());
    }
    lanes.sync();
    return first + wqebbs();
  }

  /// The same for one thread.
  WARPSHMEM_INLINE void post(const Wqe& wqe, bool waits) const {
    const unsigned wqebbs = wqe.wqebbs(address_wqebbs());
    post<true>(coalesce(wqebbs, static_cast<unsigned>(completion_of(waits))), wqebbs,
               completion_of(waits), [&] { return wqe; });
  }

  /// Brings every request that has its WQEBBs by now to its target's memory. Unless it `waits`, it
  /// only starts that. A DC endpoint that is not marked may have a sweep's read still to come, so
  /// only that sweep can skip it.
  template <bool Sweeps = false>
  WARPSHMEM_INLINE void drain(bool waits = true) const {
    uint32_t end = 0;
    bool has_its_read = false;
    if (!is_dc()) {
      const uint32_t ready = end = load_acquire(pair().ready);
      has_its_read = ready == load_relaxed(pair().reserved) &&
                     writer(pair().number).is_empty_or_ends_with_read(ready);
    } else if (Sweeps) {
      end = load_relaxed(pair().rung);
      has_its_read = exchange(dc_endpoint().is_unflushed, 0U) == 0;
    }
    if (!has_its_read) {
      end = post<false, false>(LoneThread{}, 1, Completion::at_quiet, [&] {
        const uint32_t key = is_dc() ? dc_address().flush_key : pair().flush_key;
        return Wqe{Wqe::Verb::read, {0, key}, 8, {}, {0, pair().staging_key}};
      });
    }
    if (waits) await(end);
  }

  /// Only a poster may ring, so this posts the read that the next drain would need anyway. If the
  /// queue ends with a read, its poster has rung.
  WARPSHMEM_INLINE void send_deferred() const {
    if (load_relaxed(pair().rung) != load_relaxed(pair().reserved)) drain(false);
  }

  /// Drains all endpoints. One thread at a time sweeps, for all that came before it began.
  static WARPSHMEM_INLINE void drain_all(const IbgdaQueues& queues) {
    constexpr uint64_t kStep = uint64_t{1} << 32;
    uint64_t* const root = &queues.activity->root;
    uint64_t seen = load_acquire(root, 8);
    const uint32_t goal = ((static_cast<uint32_t>(seen >> 32) + 1) & ~1U) +
                          (static_cast<uint32_t>(seen) != 0 ? 2 : 0);
    const auto is_swept = [&] {
      return static_cast<int32_t>(static_cast<uint32_t>(seen >> 32) - goal) >= 0;
    };
    const auto takes_turn = [&] {
      return (seen & kStep) == 0 && compare_exchange(*root, seen, (seen + kStep) & (0 - kStep));
    };
    const bool goes_on = spin_until(
        queues.abort_flag, [&] { return is_swept() || takes_turn(); },
        [&](Backoff& backoff) {
          backoff.pause_behind(kBriefPause);
          seen = load_acquire(root, 8);
        });
    if (!goes_on || is_swept()) return;
    sweep(queues, static_cast<uint32_t>(seen));
    release_fence();  // pairs with the acquires of `root` above
    increase(no_hoist(queues.activity)->root, kStep);
  }

 private:
  static constexpr unsigned kBriefPause = 16;
  /// Under load about one poster in this many rings. Its turn takes three times as long.
  static constexpr unsigned kTurnsPerRing = 16;

  [[nodiscard]] WARPSHMEM_INLINE WqeWriter writer(uint32_t number) const {
    return {here().rings + size_t{pair_index()} * here().depth * kWqebbBytes, here().depth, number,
            address_wqebbs()};
  }
  /// What is read through this is read again at each use, and keeps no register in between.
  [[nodiscard]] WARPSHMEM_INLINE const IbgdaQueues& here() const { return (&queues_)[zero_here()]; }
  [[nodiscard]] WARPSHMEM_INLINE uint32_t pair_index() const {
    return no_hoist(index_) & here().pair_mask;
  }
  [[nodiscard]] WARPSHMEM_INLINE bool is_dc() const { return address_wqebbs() != 0; }
  [[nodiscard]] WARPSHMEM_INLINE DcEndpoint& dc_endpoint() const {
    const uint32_t index = kIsShortOfRegisters ? index_ : index_ + zero_here();
    return reinterpret_cast<DcEndpoint*>(reread(queues_).activity + 1)[index];
  }
  [[nodiscard]] WARPSHMEM_INLINE const DcAddress& dc_address() const {
    return *reinterpret_cast<const DcAddress*>(
        reinterpret_cast<const char*>(reread(queues_).activity) + dc_endpoint().address);
  }
  [[nodiscard]] WARPSHMEM_INLINE uint32_t bit() const { return index_ >> here().activity_shift; }
  static WARPSHMEM_INLINE void mark(uint64_t* word, unsigned bit) {
    set_bits(*word, uint64_t{1} << bit);
  }

  /// A sweep that takes the leaf's bit must find the endpoint unflushed. So the bit depends on the
  /// exchange, by a term that is always 0.
  WARPSHMEM_INLINE void mark_leaf() const {
    const uint32_t zero = is_dc() ? exchange(dc_endpoint().is_unflushed, 1U) / 2 : 0;
    mark(&here().activity->leaves[bit() / 64], bit() % 64 + zero);
  }

  /// Visits the leaves twice and waits only the second time, so that the round trips overlap.
  static WARPSHMEM_INLINE void sweep(const IbgdaQueues& queues, uint32_t leaves) {
    WARPSHMEM_NO_UNROLL
    for (uint64_t visits = uint64_t{leaves} << 32 | leaves; visits != 0; visits &= visits - 1) {
      const unsigned leaf = lowest_bit(visits) % Activity::kLeaves;
      const bool waits = static_cast<uint32_t>(visits) == 0;
      uint64_t& word = queues.activity->leaves[leaf];
      WARPSHMEM_NO_UNROLL
      for (uint64_t bits = waits ? exchange(word, uint64_t{0}) : load_relaxed(&word, 8); bits != 0;
           bits &= bits - 1) {
        uint32_t index = (leaf * 64 + lowest_bit(bits)) << queues.activity_shift;
        WARPSHMEM_NO_UNROLL
        do {
          SendQueue(queues, index).drain<true>(waits);
        } while ((++index & ((1U << queues.activity_shift) - 1)) != 0);
      }
    }
  }

  /// Tells whether to ring, or to leave that to a poster behind us. At most a quarter of the ring
  /// is ever left unrung, so the next poster's room never depends on it.
  [[nodiscard]] WARPSHMEM_INLINE bool await_turn(uint32_t first, unsigned wqebbs) const {
    const QueuePair& shared = pair();
    uint32_t reserved = 0;
    spin_until(queues_.abort_flag, [&] {
      reserved = load_relaxed(shared.reserved);
      return load_acquire(shared.ready) == first;
    });
    return reserved == first + wqebbs || ends_batch(first, wqebbs);
  }

  [[nodiscard]] WARPSHMEM_INLINE bool ends_batch(uint32_t first, unsigned wqebbs) const {
    return (first ^ (first + wqebbs)) >= smaller(here().depth / 4, kTurnsPerRing * wqebbs);
  }

  /// Tells whether the poster whose turn it is may leave its WQEBBs unrung. It may not if the one
  /// before has left the ringing to it. A stale word only costs a doorbell.
  [[nodiscard]] WARPSHMEM_INLINE bool defer(uint32_t first, unsigned wqebbs) const {
    QueuePair& shared = pair();
    if (ends_batch(first, wqebbs)) return false;
    if (first != load_relaxed(shared.rung) && first != load_relaxed(shared.deferred)) return false;
    store_relaxed(&shared.deferred, first + wqebbs, 4);
    return true;
  }

  WARPSHMEM_INLINE void ring(uint32_t end) const {
    if (has_given_up(queues_.abort_flag)) return;  // earlier WQEs may be unwritten
    store_after_fence(&here().status[pair_index()].records[1], record_for(end), 4);
    QueuePair& shared = pair();
    store_relaxed(&shared.rung, end, 4);
    uint64_t* const doorbell = shared.doorbell;
    const uint32_t number = shared.number;
    device_fence();
    store_to_register(doorbell, doorbell_for(number, end));
    device_fence();  // before the next turn's doorbell
  }

  WARPSHMEM_INLINE void await(uint32_t end) const { await(end, load_acquire(pair().progress)); }

  /// Waits until the WQEBBs before `end` are done. After an error completion they never are: the
  /// library's error monitor finds the entry and ends the job. One thread looks at a time, since
  /// the entry may be in host memory, where a GPU's reads queue up and hold back all its fences.
  WARPSHMEM_INLINE void await(uint32_t end, uint32_t seen) const {
    const auto is_done = [&] { return static_cast<int32_t>(2 * end - seen) <= 0; };
    spin_until(queues_.abort_flag, is_done, [&](Backoff& backoff) {
      uint32_t news = 0;
      if (seen % 2 == 0 && compare_exchange(pair().progress, seen, seen + 1)) {
        const CompletionTail tail = {load_acquire(here().status[pair_index()].completion[15])};
        news = tail.news_since(seen / 2, address_wqebbs());
        if (news != 0) device_fence();  // pairs with the acquires of `progress`
        store_after_fence(&pair().progress, seen + 2 * news, 4);
      }
      if (news == 0) backoff.pause_behind((2 * end - seen) / 8);
      seen = load_acquire(pair().progress);
    });
  }

  const IbgdaQueues& queues_;
  uint32_t index_;
};

}  // namespace warpshmem::ibgda
