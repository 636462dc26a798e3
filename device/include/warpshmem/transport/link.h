// A handle on one target by the transport that the router chose. P2p has the members' contracts.
#pragma once

#include "p2p.h"
#include "proxy.h"

namespace warpshmem {

class Link {
 public:
  WARPSHMEM_INLINE Link(bool by_p2p, P2p p2p, Proxy proxy)
      : by_p2p_(by_p2p), p2p_(p2p), proxy_(proxy) {}

#define WARPSHMEM_BY_TRANSPORT(call) (by_p2p_ ? p2p_.call : proxy_.call)

  template <class Group>
  WARPSHMEM_INLINE void put(const Group& group, void* to, const void* from, size_t bytes,
                            Completion completion) const {
    WARPSHMEM_BY_TRANSPORT(put(group, to, from, bytes, completion));
  }
  template <class Group>
  WARPSHMEM_INLINE void get(const Group& group, void* to, const void* from, size_t bytes,
                            Completion completion) const {
    WARPSHMEM_BY_TRANSPORT(get(group, to, from, bytes, completion));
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
    by_p2p_ ? p2p_.store(to, bits, width) : proxy_.store_among_neighbours(to, bits, width);
  }
  WARPSHMEM_INLINE void store_pair(void* to, Vector pair) const {
    WARPSHMEM_BY_TRANSPORT(store_pair(to, pair));
  }
  [[nodiscard]] WARPSHMEM_INLINE uint64_t load(const void* from, unsigned width) const {
    return WARPSHMEM_BY_TRANSPORT(load(from, width));
  }
  WARPSHMEM_INLINE uint64_t atomic(const Atomic& operation) const {
    return WARPSHMEM_BY_TRANSPORT(atomic(operation));
  }
  WARPSHMEM_INLINE void signal_after_put(const Signal& signal) const {
    WARPSHMEM_BY_TRANSPORT(signal_after_put(signal));
  }

#undef WARPSHMEM_BY_TRANSPORT

 private:
  bool by_p2p_;
  P2p p2p_;
  Proxy proxy_;
};

}  // namespace warpshmem
