// A handle on one target by the transport that the router chose. P2p has the members' contracts.
#pragma once

#include "../operations/regions.h"
#include "ibgda.h"
#include "p2p.h"
#include "proxy.h"

namespace warpshmem {

constexpr bool kHasIbgda = kOnHost || (kDroppedTransports & kIbgdaBit) == 0;
constexpr bool kHasProxy = kOnHost || (kDroppedTransports & kProxyBit) == 0;

class Link {
 public:
  /// `is_mapped` if data to the target goes by P2P, whatever this link does.
  WARPSHMEM_INLINE Link(const DeviceState& state, Target target, bool by_p2p, P2p p2p,
                        bool is_mapped)
      : state_(state),
        by_p2p_(by_p2p),
        by_nic_(state.ibgda.pairs_per_pe != 0),
        is_on_channel_(target.channel != NVSHMEMX_QP_ANY),
        p2p_(p2p),
        ibgda_(state, target, is_mapped),
        proxy_(state, target.pe, is_mapped, target.channel) {}

#define WARPSHMEM_BY_NETWORK(call) (is_nic() ? ibgda_.call : proxy_.call)
#define WARPSHMEM_BY_TRANSPORT(call) (is_p2p() ? p2p_.call : WARPSHMEM_BY_NETWORK(call))

  template <class Group>
  WARPSHMEM_INLINE void put(const Group& group, void* to, const void* from, size_t bytes,
                            Completion completion) const {
    if (is_p2p()) return p2p_.put(group, to, from, bytes, completion);
    const bool is_registered = shift_if_registered(group, from, bytes);
    put_by_network(group, to, from, bytes, completion, is_registered);
  }
  template <class Group>
  WARPSHMEM_INLINE void get(const Group& group, void* to, const void* from, size_t bytes,
                            Completion completion) const {
    if (is_p2p()) return p2p_.get(group, to, from, bytes, completion);
    const bool is_registered = shift_if_registered(group, to, bytes);
    get_by_network(group, to, from, bytes, completion, is_registered);
  }
  /// The same two for a link that is not P2P, and threads that need not be able to synchronise.
  template <class Group>
  WARPSHMEM_INLINE void put_by_network(const Group& group, void* to, const void* from, size_t bytes,
                                       Completion completion, bool is_registered = false) const {
    completion = in_region(completion);
    is_nic() ? ibgda_.put(group, to, from, bytes,
                          completion == Completion::batched ? Completion::deferred : completion,
                          is_registered)
             : proxy_.put(group, to, from, bytes, completion, is_registered);
  }
  /// IBGDA holds no read back, since a drain takes one at the end of a queue to be under way.
  template <class Group>
  WARPSHMEM_INLINE void get_by_network(const Group& group, void* to, const void* from, size_t bytes,
                                       Completion completion, bool is_registered = false) const {
    is_nic() ? ibgda_.get(group, to, from, bytes,
                          completion == Completion::batched ? Completion::at_quiet : completion,
                          is_registered)
             : proxy_.get(group, to, from, bytes, in_region(completion), is_registered);
  }
  template <class Group>
  WARPSHMEM_INLINE void put_strided(const Group& group, const StridedWords& words) const {
    WARPSHMEM_BY_TRANSPORT(put_strided(group, words));
  }
  template <class Group>
  WARPSHMEM_INLINE void get_strided(const Group& group, const StridedWords& words) const {
    WARPSHMEM_BY_TRANSPORT(get_strided(group, words));
  }
  WARPSHMEM_INLINE void store(void* to, uint64_t bits, unsigned width) const {
    WARPSHMEM_BY_TRANSPORT(store(to, bits, width));
  }
  /// The same, for a store that other threads of the warp may be making to the next words.
  WARPSHMEM_INLINE void store_among_neighbours(void* to, uint64_t bits, unsigned width) const {
    is_p2p() ? p2p_.store(to, bits, width)
             : WARPSHMEM_BY_NETWORK(store_among_neighbours(to, bits, width));
  }
  /// Only the networks have this: a put from the heap that need not complete, and then a signal
  /// that sets `flag` once it has landed. The whole group calls it, with under 4 GiB.
  template <class Group>
  WARPSHMEM_INLINE void put_and_set(const Group& group, void* to, const void* from, size_t bytes,
                                    uint64_t* flag, uint64_t value) const {
    WARPSHMEM_BY_NETWORK(put_and_set(group, to, from, bytes, flag, value));
  }
  /// And this: one thread's put or get, with both ends in a heap, that completes at a quiet.
  WARPSHMEM_INLINE void move_between_heaps(bool puts, void* to, const void* from,
                                           size_t bytes) const {
    WARPSHMEM_BY_NETWORK(move_between_heaps(puts, to, from, bytes));
  }
  [[nodiscard]] WARPSHMEM_INLINE uint64_t load(const void* from, unsigned width) const {
    return WARPSHMEM_BY_TRANSPORT(load(from, width));
  }
  WARPSHMEM_INLINE uint64_t atomic(const Atomic& operation) const {
    return WARPSHMEM_BY_TRANSPORT(atomic(operation));
  }
  /// Completes the channel's requests. P2P has none.
  WARPSHMEM_INLINE void drain() const {
    if (!is_p2p()) WARPSHMEM_BY_NETWORK(drain());
  }

#undef WARPSHMEM_BY_TRANSPORT
#undef WARPSHMEM_BY_NETWORK

  /// Null unless the network would move that local range as it does the heap.
  [[nodiscard]] WARPSHMEM_INLINE const BufferTable::Entry* registration_of(const void* local,
                                                                           size_t bytes) const {
    if (bytes <= BufferTable::kMostBytesUnsought) return nullptr;
    return (is_nic() ? ibgda::buffer_table(state_.ibgda) : proxy::buffer_table(state_.proxy))
        .find(local, bytes);
  }

  /// For what only one transport offers.
  [[nodiscard]] WARPSHMEM_INLINE const P2p& p2p() const { return p2p_; }
  [[nodiscard]] WARPSHMEM_INLINE const Proxy& proxy() const { return proxy_; }

  // The router gives no link by a transport that has been left out.
  [[nodiscard]] WARPSHMEM_INLINE bool is_p2p() const {
    return (!kHasIbgda && !kHasProxy) || by_p2p_;
  }
  [[nodiscard]] WARPSHMEM_INLINE bool is_nic() const {
    return kHasIbgda && (!kHasProxy || by_nic_);
  }

 private:
  /// The threads agree, since the host may be registering the buffer just now. The proxy reaches
  /// whatever a host thread gives it.
  template <class Group, class Pointer>
  WARPSHMEM_INLINE bool shift_if_registered(const Group& group, Pointer& local,
                                            size_t bytes) const {
    if (bytes <= BufferTable::kMostBytesUnsought || state_.is_symmetric(local) ||
        (kOnHost && !is_nic())) {
      return false;
    }
    const BufferTable::Entry* const entry = registration_of(local, bytes);
    const bool some_miss = group.any(entry == nullptr);
    if (some_miss || entry == nullptr) return false;
    local = reinterpret_cast<Pointer>(address_bits(local) + entry->shift);
    return true;
  }

  /// The end of a region does not look at channels.
  [[nodiscard]] WARPSHMEM_INLINE Completion in_region(Completion completion) const {
    return is_on_channel_ ? completion : batched_in_region(state_, completion);
  }

  const DeviceState& state_;
  bool by_p2p_;
  bool by_nic_;
  bool is_on_channel_;
  P2p p2p_;
  Ibgda ibgda_;
  Proxy proxy_;
};

}  // namespace warpshmem
