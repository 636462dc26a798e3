// The memory that a NIC can reach: the heap and registered buffers by their keys, and a staging
// area for all else.
#pragma once

#include "buffer_table.h"
#include "ibgda_queue.h"

namespace warpshmem::ibgda {

/// The registered chunk of the heap that holds an address. There is an entry for each page.
class Chunk {
 public:
  static constexpr unsigned kPageShift = 21;
  /// One request moves at most 1 GiB.
  static constexpr unsigned kMostPages = 512;

  /// `keys` has the chunk's local key for each rail, and then each PE's remote keys likewise.
  static WARPSHMEM_INLINE uint64_t entry(const uint32_t* keys, size_t pages_left) {
    return address_bits(keys) * kMostPages + smaller<size_t>(pages_left, kMostPages) - 1;
  }

  WARPSHMEM_INLINE Chunk(const IbgdaQueues& queues, uint64_t heap_offset)
      : entry_(queues.chunks[heap_offset >> kPageShift]),
        in_page_(static_cast<uint32_t>(heap_offset) % (1U << kPageShift)) {}

  /// How far one request may go from the address.
  [[nodiscard]] WARPSHMEM_INLINE uint32_t reach() const {
    return ((static_cast<uint32_t>(entry_) % kMostPages + 1) << kPageShift) - in_page_;
  }
  [[nodiscard]] WARPSHMEM_INLINE uint32_t key(uint32_t index) const {
    return reinterpret_cast<const uint32_t*>(entry_ / kMostPages)[index];
  }

 private:
  uint64_t entry_;
  uint32_t in_page_;
};

/// It lies before the chunks. A buffer's shift leads to an address beyond the heap's span, where
/// it has chunks as the heap does.
WARPSHMEM_INLINE const BufferTable& buffer_table(const IbgdaQueues& queues) {
  return reinterpret_cast<const BufferTable*>(queues.chunks)[-1];
}

/// A slot of the staging area for each of a warp's threads, held while their requests run. The
/// first group of slots is never handed out: it takes the replies that nobody wants.
class BounceSlots {
 public:
  struct Shape {
    uint32_t groups;
    uint32_t slots_in_group;
    uint32_t slot_bytes;  ///< a power of two
  };
  /// Kernels have many threads that each copy slowly, and the host few that copy fast.
  static WARPSHMEM_INLINE constexpr Shape shape(bool of_host = kOnHost) {
    return of_host ? Shape{16, 1, 128 << 10} : Shape{256, 32, 512};
  }

  /// Waits for a free one, unless it is not `needed`.
  WARPSHMEM_INLINE BounceSlots(const IbgdaQueues& queues, const CoalescedGroup& lanes, bool needed)
      : queues_(queues), lanes_(lanes) {
    if (!needed) return;
    if (lanes.is_first()) {
      index_ = arbitrary_number();
      const auto takes_next = [&] {
        index_ = (index_ + 1) % shape().groups;
        return exchange(queues.bounce_locks[index_], 1U) == 0;
      };
      const auto pause = [](Backoff& backoff) { backoff.pause_behind(kPause); };
      if (!spin_until(queues.abort_flag, takes_next, pause)) index_ = 0;
    }
    index_ = static_cast<uint32_t>(lanes.from_first(index_));
  }

  /// Of the caller's slot, in the staging area.
  [[nodiscard]] WARPSHMEM_INLINE uint32_t offset() const {
    return (index_ * shape().slots_in_group + lanes_.place()) * shape().slot_bytes;
  }
  [[nodiscard]] WARPSHMEM_INLINE char* slot() const { return queues_.staging + offset(); }

  WARPSHMEM_INLINE void give_back() const {
    if (index_ == 0) return;
    lanes_.sync();
    if (!lanes_.is_first()) return;
    release_fence();  // our reads end before the next holder's swap
    store_after_fence(&queues_.bounce_locks[index_], 0, 4);
  }

 private:
  static constexpr unsigned kPause = 32;

  const IbgdaQueues& queues_;
  CoalescedGroup lanes_;
  uint32_t index_ = 0;
};

}  // namespace warpshmem::ibgda
