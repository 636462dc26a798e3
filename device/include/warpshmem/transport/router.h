// Picks the transport for each operation. This is the only device header that names transports:
// operations and collectives take a router as a type, and see only the links that it gives them.
#pragma once

#include "../primitives/spin.h"
#include "../state/state.h"
#include "link.h"

namespace warpshmem {

class Router {
 public:
  explicit WARPSHMEM_INLINE Router(const DeviceState& state) : state_(state) {}

  [[nodiscard]] WARPSHMEM_INLINE const DeviceState& state() const { return state_; }

  /// The same router, for a long or a rare path. What that reads of the state then takes no
  /// registers outside it, and costs it a few while it runs.
  [[nodiscard]] WARPSHMEM_INLINE Router here() const { return Router((&state_)[zero_here()]); }

  /// Whether data to `target` is a store at an address that needs no table. Callers that move a
  /// single word ask first, since choosing a link would cost them more than the move.
  [[nodiscard]] WARPSHMEM_INLINE bool is_near(Target target) const {
    return in_range(target.pe, state_.range_pes);
  }
  /// The same for data and atomics both.
  [[nodiscard]] WARPSHMEM_INLINE bool is_near_for_atomics(Target target) const {
    return in_range(target.pe, state_.atomic_range_pes);
  }
  [[nodiscard]] WARPSHMEM_INLINE P2p near(Target target) const {
    return P2p(range_distance(target.pe));
  }

  /// The link to a PE that the caller knows to be mapped. It spares a kernel the networks' code.
  [[nodiscard]] WARPSHMEM_INLINE P2p mapped(int pe) const { return P2p(mapped_distance(pe)); }
  /// The same for a caller that has the distance at hand.
  static WARPSHMEM_INLINE P2p mapped_at(ptrdiff_t distance) { return P2p(distance); }
  [[nodiscard]] WARPSHMEM_INLINE ptrdiff_t mapped_distance(int pe) const {
    return is_near({pe}) ? range_distance(pe) : state_.routes[pe].heap_distance;
  }

  /// The same for a PE that is known not to be, which spares it the code of P2P.
  [[nodiscard]] WARPSHMEM_INLINE Link unmapped(Target target) const {
    return {state_, target, false, P2p(0), false};
  }

  /// The link that carries data to `target`.
  [[nodiscard]] WARPSHMEM_INLINE Link data(Target target) const {
    ptrdiff_t distance = 0;
    const bool is_mapped = find_mapping(target.pe, distance);
    // Init has found a route to every PE, so one that is not mapped is the network's.
    if (!is_mapped && !is_pe(target.pe)) raise(DeviceError::bad_pe, target.pe);
    if (!is_mapped) require_network(target);
    return {state_, target, is_mapped, P2p(distance), false};
  }

  /// The same for `atomic`. All atomics on one PE's heap take one transport, since those of
  /// different transports are not atomic against each other. Setting a word or a signal is one of
  /// them: a NIC or a proxy adds by a load and a store, and would undo a store between the two.
  [[nodiscard]] WARPSHMEM_INLINE Link atomics(Target target, const Atomic& atomic) const {
    if (is_near_for_atomics(target)) return {state_, target, true, near(target), true};
    if (!is_pe(target.pe)) raise(DeviceError::bad_pe, target.pe);
    const PeerRoute route = state_.routes[target.pe];
    const TransportId transport = route.transport_for(atomic);
    if (transport == TransportId::none) raise(DeviceError::no_atomics, target.pe);
    if (transport != TransportId::p2p) require_network(target);
    return {state_, target, transport == TransportId::p2p, P2p(route.heap_distance),
            route.data == TransportId::p2p};
  }

  /// The link for data to a PE of the job, by a network even if the PE is mapped. A network that
  /// carries a peer's atomics can carry its data too. The proxy's ring for mapped heaps is the one
  /// that a fence waits for.
  [[nodiscard]] WARPSHMEM_INLINE Link preferring_network(Target target) const {
    const PeerRoute route = state_.routes[target.pe];
    const bool is_mapped = route.data == TransportId::p2p;
    const bool has_no_other = target.pe == state_.my_pe || route.atomics <= TransportId::p2p;
    return {state_, target, is_mapped && has_no_other, P2p(route.heap_distance),
            is_mapped && !has_ibgda()};
  }
  /// The link on which `atomic` can follow those puts. Its transport is that of atomics().
  [[nodiscard]] WARPSHMEM_INLINE Link atomics_after_network(Target target,
                                                            const Atomic& atomic) const {
    const bool by_p2p = atomics(target, atomic).is_p2p();
    const PeerRoute route = state_.routes[target.pe];
    // IBGDA skips a step for an atomic whose puts have gone by P2P.
    const bool is_mapped =
        has_ibgda() ? preferring_network(target).is_p2p() : route.data == TransportId::p2p;
    return {state_, target, by_p2p, P2p(route.heap_distance), is_mapped};
  }

  /// Whether `pe`'s heap can be reached by loads and stores, and if so how far it is from ours.
  WARPSHMEM_INLINE bool find_mapping(int pe, ptrdiff_t& distance) const {
    distance = range_distance(pe);
    if (in_range(pe, state_.range_pes)) return true;
    if (!is_pe(pe) || state_.routes[pe].data != TransportId::p2p) return false;
    distance = state_.routes[pe].heap_distance;
    return true;
  }

  /// Orders earlier puts and atomics before later ones.
  WARPSHMEM_INLINE void fence() const {
    if (has_proxy()) Proxy::fence(state_.proxy);
    // Later operations may take another queue pair, or P2P.
    if (has_ibgda()) ibgda::SendQueue::drain_all(state_.ibgda);
    full_fence();
  }

  /// Completes what any thread of this PE has queued with a transport: it is then in its target's
  /// memory, so a flag may follow by any route. Stores to a mapped heap are never queued: the
  /// caller's next release or fence covers them.
  WARPSHMEM_INLINE void drain() const {
    if (!has_network()) return;
    const Router rare = here();
    if (rare.has_proxy()) Proxy::drain_all(rare.state_.proxy);
    if (rare.has_ibgda()) ibgda::SendQueue::drain_all(rare.state_.ibgda);
  }

  /// The same for one channel to one PE. Where its data and its atomics both take the network, they
  /// take the same transport, and one link drains both.
  WARPSHMEM_INLINE void drain(Target target) const {
    if (is_near_for_atomics(target)) return;
    if (!is_pe(target.pe)) raise(DeviceError::bad_pe, target.pe);
    if (!has_network()) return;
    Link(state_, target, false, P2p(0), state_.routes[target.pe].data == TransportId::p2p).drain();
  }

  /// Ends the job from device code. The library's monitor reports the error and aborts the job; a
  /// trap would lose the reason, and under MPS hit other processes too.
  [[noreturn]] WARPSHMEM_INLINE void raise(DeviceError error, int detail) const {
    if (state_.reports == nullptr) trap();  // before init
    store_after_fence(&state_.reports->error, static_cast<uint64_t>(error) << 32 | to_bits(detail),
                      8);
    halt(state_.abort_flag);
  }

  [[nodiscard]] WARPSHMEM_INLINE bool has_ibgda() const {
    return kHasIbgda && state_.ibgda.pairs_per_pe != 0;
  }
  [[nodiscard]] WARPSHMEM_INLINE bool has_network() const { return has_proxy() || has_ibgda(); }

 private:
  [[nodiscard]] WARPSHMEM_INLINE bool has_proxy() const {
    return kHasProxy && state_.proxy.depth != 0;
  }
  /// Init refuses such a job, but of the files that -rdc links it sees only one's macros.
  WARPSHMEM_INLINE void require_network(Target target) const {
    if ((!kHasIbgda || !kHasProxy) && !has_network()) {
      raise(DeviceError::dropped_transport, target.pe);
    }
  }
  [[nodiscard]] WARPSHMEM_INLINE bool is_pe(int pe) const {
    return static_cast<uint32_t>(pe) < static_cast<uint32_t>(state_.n_pes);
  }
  [[nodiscard]] WARPSHMEM_INLINE bool in_range(int pe, uint32_t pes) const {
    return static_cast<uint32_t>(pe) - static_cast<uint32_t>(state_.range_first) < pes;
  }
  [[nodiscard]] WARPSHMEM_INLINE ptrdiff_t range_distance(int pe) const {
    // Unsigned, since the product for a PE outside the peer VA range may wrap.
    return static_cast<ptrdiff_t>(static_cast<uint64_t>(int64_t{pe} - state_.my_pe) *
                                  static_cast<uint64_t>(state_.range_stride));
  }

  const DeviceState& state_;
};

}  // namespace warpshmem
