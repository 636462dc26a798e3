// The buffers outside the heap that a network can reach by itself. The table lies in the posters'
// own memory, and the host fills it (transports/buffer_table_writer.h).
#pragma once

#include "../primitives/memory.h"

namespace warpshmem {

struct BufferTable {
  static constexpr unsigned kMostEntries = 63;
  /// Threads carry this much through one slot sooner than they could search the table.
  static constexpr size_t kMostBytesUnsought = 256;

  struct alignas(32) Entry {
    uint64_t start;
    uint64_t shift;  ///< from an address in the buffer to the one that the network knows it by
    uint64_t end;    ///< written last; 0 if the entry is free
  };

  uint64_t count;  ///< no later entry is in use
  Entry entries[kMostEntries];

  /// The entry that holds the whole range, or null.
  [[nodiscard]] WARPSHMEM_INLINE const Entry* find(const void* local, size_t bytes) const {
    const Entry* entry = entries + load_relaxed(&count, 8);
    WARPSHMEM_NO_UNROLL
    while (entry != entries) {
      --entry;
      if (address_bits(local) + bytes <= load_acquire(&entry->end, 8) &&
          address_bits(local) >= entry->start) {
        return entry;
      }
    }
    return nullptr;
  }
};
static_assert(sizeof(BufferTable) == 2048);

}  // namespace warpshmem
