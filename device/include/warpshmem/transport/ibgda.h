// The device half of the IBGDA transport: the caller itself posts each operation to the NIC. The
// members are those of P2p.
//
// A peer has several queue pairs. A block keeps to one, and so does a host thread or a channel. On
// one queue pair a read or an atomic runs after the writes before it, and an atomic after the
// atomics. Writes land in any order, since adaptive routing lets their packets pass each other, so
// a signal is always an atomic. With DC, these pairs are endpoints that share a few initiators.
#pragma once

#include "../copy/partial.h"
#include "../operations/strided.h"
#include "../primitives/group.h"
#include "ibgda_memory.h"

namespace warpshmem {

class Ibgda {
 public:
  /// `is_mapped` if only atomics come this way, and data goes by P2P.
  WARPSHMEM_INLINE Ibgda(const DeviceState& state, Target target, bool is_mapped)
      : state_(state), target_(target), is_mapped_(is_mapped) {}

  /// If the local buffer `is_registered`, its address is the shifted one of buffer_table().
  WARPSHMEM_INLINE void put(GroupPlace group, void* to, const void* from, size_t bytes,
                            Completion completion, bool is_registered = false) const {
    const bool is_tiny = bytes <= sizeof(Vector);
    // A source that goes inline is free at once.
    const bool spares_wait =
        is_tiny && completion == Completion::blocking && (!kOnHost || queues().can_read_heap);
    if (is_registered || (state_.is_symmetric(from) && !spares_wait)) {
      if (group.rank() == 0) move_directly(Verb::write, to, from, bytes, completion);
    } else {
      move_by_bounce(group, Verb::write, to, const_cast<void*>(from), bytes, is_tiny);
    }
  }

  WARPSHMEM_INLINE void get(GroupPlace group, void* to, const void* from, size_t bytes,
                            Completion completion, bool is_registered = false) const {
    if (is_registered || state_.is_symmetric(to)) {
      if (group.rank() == 0) move_directly(Verb::read, from, to, bytes, completion);
    } else {
      move_by_bounce(group, Verb::read, from, to, bytes, false);
    }
  }

  WARPSHMEM_INLINE void put_strided(GroupPlace group, const StridedWords& words) const {
    WARPSHMEM_NO_UNROLL
    for (size_t i = group.rank(); i < words.count(); i += group.size()) {
      store_among_neighbours(words.to(i), PlainAccess::load(words.from(i), words.width()),
                             words.width());
    }
  }

  WARPSHMEM_INLINE void get_strided(GroupPlace group, const StridedWords& words) const {
    WARPSHMEM_NO_UNROLL
    for (size_t i = group.rank(); i < words.count(); i += group.size()) {
      here().get(Thread{}, words.to(i), words.from(i), words.width(),
                 ibgda::completion_of(i + group.size() >= words.count()));
    }
  }

  /// The host's words are few, so they take the first queue pair.
  WARPSHMEM_INLINE void store(void* to, uint64_t bits, unsigned width) const {
    post_word(0, to, {Verb::write_inline, {}, width, {bits, 0}}, false);
  }
  WARPSHMEM_INLINE void store_among_neighbours(void* to, uint64_t bits, unsigned width) const {
    post_word(own_qp(), to, {Verb::write_inline, {}, width, {bits, 0}}, false);
  }

  template <class Group>
  WARPSHMEM_INLINE void put_and_set(const Group& group, void* to, const void* from, size_t bytes,
                                    uint64_t* flag, uint64_t value) const {
    if (group.rank() != 0) return;
    move_directly(Verb::write, to, from, static_cast<uint32_t>(bytes), Completion::at_quiet);
    integer_atomic({flag, value, 0, AtomicOp::swap, sizeof value, false, bytes != 0});
  }

  WARPSHMEM_INLINE void move_between_heaps(bool puts, void* to, const void* from,
                                           size_t bytes) const {
    move_directly(puts ? Verb::write : Verb::read, puts ? to : from, puts ? from : to, bytes,
                  Completion::at_quiet);
  }

  [[nodiscard]] WARPSHMEM_INLINE uint64_t load(const void* from, unsigned width) const {
    return post_word(own_qp(), from, {Verb::read, {}, width}, true);
  }

  WARPSHMEM_INLINE uint64_t atomic(const Atomic& atomic) const {
    // A NIC adds no floats, so those are swapped until a swap finds what it expects. A half is
    // swapped with the 4-byte word that holds it.
    const bool swaps = atomic.op == AtomicOp::add_float;
    const unsigned inset = swaps ? address_bits(atomic.address) % 4 : 0;
    const uint64_t mask = ~uint64_t{0} >> (64 - 8 * atomic.width) << 8 * inset;
    Atomic step = atomic;
    if (swaps) {
      step = {advance(atomic.address, -static_cast<ptrdiff_t>(inset)),
              0,
              0,
              AtomicOp::compare_swap,
              larger<uint8_t>(atomic.width, 4),
              true};
    }
    while (true) {
      const uint64_t before = (step.expected & mask) >> 8 * inset;
      if (swaps) {
        step.operand = (step.expected & ~mask) | add_floats(before, atomic.operand, atomic.width)
                                                     << 8 * inset;
      }
      const uint64_t found = integer_atomic(step);
      if (!swaps) return found;
      if (found == step.expected || has_given_up(queues().abort_flag)) return before;
      step.expected = found;
    }
  }

  /// Lands what has been posted on the channel. Its atomics have taken the first rail. One thread
  /// of a warp does it for all.
  WARPSHMEM_INLINE void drain() const {
    uint32_t qp = own_qp();
    const CoalescedGroup lanes = CoalescedGroup::alike(uint64_t{pe()} << 32 | qp);
    lanes.sync();
    WARPSHMEM_NO_UNROLL
    for (bool goes_on = lanes.is_first(); goes_on; qp -= rail(qp)) {
      queue(qp).drain();
      goes_on = rail(qp) != 0;
    }
    lanes.sync();
  }

  /// Starts the channel's deferred requests, and waits for none.
  WARPSHMEM_INLINE void send_deferred() const { queue(own_qp()).send_deferred(); }

 private:
  using Wqe = ibgda::Wqe;
  using Verb = Wqe::Verb;

  // Modes of posting (SendQueue::coalesce). A Completion is one too.
  static constexpr auto kWithoutWait = static_cast<unsigned>(Completion::at_quiet);
  static constexpr unsigned kWithBounce = 3;

  [[nodiscard]] WARPSHMEM_INLINE const IbgdaQueues& queues() const { return state_.ibgda; }

  /// As Router::here(), for the body of a loop.
  [[nodiscard]] WARPSHMEM_INLINE Ibgda here() const {
    return {(&state_)[zero_here()], target_, is_mapped_};
  }

  [[nodiscard]] WARPSHMEM_INLINE uint32_t own_qp() const {
    if (target_.channel != NVSHMEMX_QP_ANY) {
      return static_cast<uint32_t>(target_.channel) % queues().pairs_per_pe;
    }
    // Multiples of the golden ratio spread evenly, with no division.
    return static_cast<uint32_t>(uint64_t{worker_number() * 0x9e3779b9} * queues().pairs_per_pe >>
                                 32);
  }
  /// Queue pairs take the PE's NICs, its rails, in turn.
  [[nodiscard]] WARPSHMEM_INLINE uint32_t rail(uint32_t qp) const {
    return qp & (no_hoist(queues().rails) - 1);
  }
  [[nodiscard]] WARPSHMEM_INLINE uint32_t pe() const {
    return no_hoist(static_cast<uint32_t>(target_.pe));
  }
  [[nodiscard]] WARPSHMEM_INLINE ibgda::SendQueue queue(uint32_t qp) const {
    return {queues(), pe() * queues().pairs_per_pe + qp};
  }

  [[nodiscard]] WARPSHMEM_INLINE uint64_t offset_of(const void* symmetric) const {
    return address_bits(no_hoist(symmetric)) - address_bits(ibgda::reread(state_).heap);
  }
  [[nodiscard]] WARPSHMEM_INLINE ibgda::Chunk chunk(const void* symmetric) const {
    return {queues(), offset_of(symmetric)};
  }
  [[nodiscard]] WARPSHMEM_INLINE uint32_t remote_key(ibgda::Chunk chunk, uint32_t qp) const {
    return chunk.key((pe() + 1) * queues().rails + rail(qp));
  }

  /// Posts `wqe` on a word or a pair of them, and gives the reply if it `fetches`.
  template <bool MayBeAtomic = false>
  WARPSHMEM_INLINE uint64_t post_word(uint32_t qp, const void* symmetric, Wqe wqe, bool fetches,
                                      bool waits = false) const {
    const Completion completion = ibgda::completion_of(fetches || waits);
    const ibgda::SendQueue send_queue = queue(qp);
    const unsigned wqebbs = MayBeAtomic ? wqe.wqebbs(send_queue.address_wqebbs()) : 1;
    const CoalescedGroup lanes =
        send_queue.coalesce(wqebbs, fetches ? kWithBounce : static_cast<unsigned>(completion));
    const ibgda::BounceSlots bounce(queues(), lanes, fetches);
    wqe.remote.key = remote_key(chunk(symmetric), qp);
    wqe.local.key = send_queue.pair().staging_key;
    send_queue.post<MayBeAtomic>(lanes, wqebbs, completion, [&] {
      wqe.remote.address = offset_of(symmetric);
      wqe.local.address = bounce.offset();
      return wqe;
    });
    const uint64_t reply = fetches ? PlainAccess::load(bounce.slot(), wqe.bytes) : 0;
    bounce.give_back();
    return reply;
  }

  /// Between two heaps, in requests that stay within a chunk of each.
  template <class Size>
  WARPSHMEM_INLINE void move_directly(Verb verb, const void* there, const void* here, Size bytes,
                                      Completion completion) const {
    WARPSHMEM_NO_UNROLL
    for (Size done = 0; done < bytes;) {
      const ibgda::SendQueue send_queue = queue(own_qp());
      send_queue.post<false>(
          send_queue.coalesce(1, static_cast<unsigned>(completion)), 1, completion, [&] {
            const uint64_t far = offset_of(there) + done;
            const uint64_t near = offset_of(here) + done;
            const ibgda::Chunk remote(queues(), far);
            const ibgda::Chunk local(queues(), near);
            const auto piece = static_cast<uint32_t>(
                smaller<size_t>(smaller(remote.reach(), local.reach()), bytes - done));
            done += piece;
            const uint32_t qp = own_qp();
            return Wqe{verb, {far, remote_key(remote, qp)}, piece, {}, {near, local.key(rail(qp))}};
          });
    }
  }

  /// The threads carry the local buffer to or from the NIC, inline or through bounce slots, and
  /// wait for their slots' requests. Pieces end at remote multiples of a slot, as every chunk does.
  WARPSHMEM_INLINE void move_by_bounce(GroupPlace group, Verb verb, const void* there, void* here,
                                       size_t bytes, bool is_inline) const {
    constexpr uint32_t kSlot = ibgda::BounceSlots::shape().slot_bytes;
    const auto room_at = [&](uint64_t offset) {
      return kSlot - static_cast<uint32_t>(offset) % kSlot;
    };
    uint64_t far = offset_of(there);
    char* near = static_cast<char*>(here);
    auto left = static_cast<ptrdiff_t>(bytes);
    const auto skip = [&](uint32_t step) {
      far = no_hoist(far + step);
      near = no_hoist(near + step);
      left -= step;
    };
    const auto piece = [&] {
      return static_cast<uint32_t>(smaller<ptrdiff_t>(room_at(far), left));
    };
    skip(group.rank() == 0 ? 0 : room_at(far) + (group.rank() - 1) * kSlot);
    WARPSHMEM_NO_UNROLL
    for (; left > 0; skip(room_at(far) + (group.size() - 1) * kSlot)) {
      const ibgda::SendQueue send_queue = queue(own_qp());
      const CoalescedGroup lanes = send_queue.coalesce(1, is_inline ? kWithoutWait : kWithBounce);
      const ibgda::BounceSlots bounce(queues(), lanes, !is_inline);
      const uint32_t staged = verb == Verb::write && !is_inline ? piece() : 0;
      for_each_vector(Thread{}, staged, [&](unsigned offset) {
        PlainAccess::store(bounce.slot() + offset,
                           load_partial(near + offset, vector_bytes(offset, staged)));
      });
      send_queue.post<false>(lanes, 1, ibgda::completion_of(!is_inline), [&] {
        return Wqe{is_inline ? Verb::write_inline : verb,
                   {far, remote_key({queues(), far}, own_qp())},
                   piece(),
                   is_inline ? load_partial(near, piece()) : Vector{},
                   {bounce.offset(), send_queue.pair().staging_key}};
      });
      const uint32_t length = verb == Verb::read ? piece() : 0;
      for_each_vector(Thread{}, length, [&](unsigned offset) {
        store_partial(near + offset, PlainAccess::load(bounce.slot() + offset),
                      vector_bytes(offset, length));
      });
      bounce.give_back();
    }
  }

  /// Atomics are atomic only within one NIC, so all take the first rail. A read pushes a NIC's
  /// earlier stores to its memory. So an atomic that follows puts on another rail first reads
  /// there, and one that fetches is flushed if a later get could come by P2P or by another rail.
  WARPSHMEM_INLINE uint64_t integer_atomic(const Atomic& atomic) const {
    const uint32_t qp = own_qp();
    WARPSHMEM_NO_UNROLL
    for (bool reads = atomic.follows_puts && !is_mapped_ && rail(qp) != 0;; reads = false) {
      Wqe wqe = {
          reads ? Verb::read : Verb::atomic, {}, atomic.width, {atomic.operand, atomic.expected}};
      wqe.op = atomic.op;
      wqe.flushes = atomic.fetches && !reads && (is_mapped_ || queues().rails != 1);
      const uint64_t reply =
          post_word<true>(reads ? qp : qp - rail(qp), atomic.address, wqe, atomic.fetches, reads);
      if (!reads) return ibgda::decode_reply(reply, atomic.width, queues().has_big_endian_replies);
    }
  }

  const DeviceState& state_;
  Target target_;
  bool is_mapped_;
};

}  // namespace warpshmem
