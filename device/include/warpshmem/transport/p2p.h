// The device half of the P2P transport: loads, stores and atomics on a mapping of the peer's heap.
//
// Its members are those of every link, which is a handle on one target. Remote addresses are
// symmetric ones, and no member synchronises the group. A transport that queues operations must
// carry them out without being drained. It may land puts and stores in any order, even two stores
// to one word, unless a fence or a drain lies between them.
#pragma once

#include "../copy/copy.h"
#include "../copy/strided_copy.h"

namespace warpshmem {

class P2p {
 public:
  explicit WARPSHMEM_INLINE P2p(ptrdiff_t heap_distance) : distance_(heap_distance) {}

  /// Our mapping of the target's copy.
  [[nodiscard]] WARPSHMEM_INLINE char* address_of(const void* symmetric) const {
    return advance(const_cast<void*>(symmetric), distance_);
  }

  template <class Group>
  WARPSHMEM_INLINE void put(const Group& group, void* to, const void* from, size_t bytes,
                            Completion /*copies end with the call*/) const {
    copy<PlainAccess>(group, advance(to, distance_), from, bytes);
  }

  template <class Group>
  WARPSHMEM_INLINE void get(const Group& group, void* to, const void* from, size_t bytes,
                            Completion /*copies end with the call*/) const {
    copy<PeerAccess>(group, to, advance(from, distance_), bytes);
  }

  /// Only P2P has these two, for short copies (see short_copy.h).
  template <class Group>
  WARPSHMEM_INLINE void put_short(const Group& group, void* to, const void* from,
                                  size_t bytes) const {
    short_copy<PlainAccess>(group, advance(to, distance_), from, bytes);
  }
  template <class Group>
  WARPSHMEM_INLINE void get_short(const Group& group, void* to, const void* from,
                                  size_t bytes) const {
    short_copy<PeerAccess>(group, to, advance(from, distance_), bytes);
  }

  template <class Group>
  WARPSHMEM_INLINE void put_strided(const Group& group, const StridedWords& words) const {
    copy_strided<false>(
        group, words,
        [](const void* from, unsigned width) { return PlainAccess::load(from, width); },
        [this](void* to, uint64_t bits, unsigned width) { store(to, bits, width); });
  }

  /// The data has arrived when it returns.
  template <class Group>
  WARPSHMEM_INLINE void get_strided(const Group& group, const StridedWords& words) const {
    copy_strided<true>(
        group, words, [this](const void* from, unsigned width) { return load(from, width); },
        [](void* to, uint64_t bits, unsigned width) { PlainAccess::store(to, bits, width); });
  }

  /// Ordered after the caller's last fence. The word may be a flag that the peer waits for.
  WARPSHMEM_INLINE void store(void* to, uint64_t bits, unsigned width) const {
    store_after_fence(advance(to, distance_), bits, width);
  }

  /// Only P2P has this: two such words, each whole, in any order with each other.
  WARPSHMEM_INLINE void store_flags(void* to, Vector pair) const {
    store_pair_after_fence(advance(to, distance_), pair);
  }

  [[nodiscard]] WARPSHMEM_INLINE uint64_t load(const void* from, unsigned width) const {
    return load_relaxed(advance(from, distance_), width);
  }

  WARPSHMEM_INLINE uint64_t atomic(const Atomic& atomic) const {
    if (atomic.follows_puts) release_fence();  // pairs with the acquire in WaitCondition::read
    if (atomic.is_set()) {
      store(atomic.address, atomic.operand, atomic.width);
      return 0;
    }
    return read_modify_write(atomic, advance(atomic.address, distance_));
  }

 private:
  ptrdiff_t distance_;
};

}  // namespace warpshmem
