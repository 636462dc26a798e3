// Which offsets of the heap are valid. Host calls, checked kernels and the proxy all ask here.
#pragma once

#include "../primitives/memory.h"

namespace warpshmem {

enum class PageUse : uint8_t {
  none,
  library,  ///< routes and teams
  first,    ///< the program's, at the start of a range that a call may cover as one
  next,     ///< the program's, further on in such a range
};

/// A view of two bits for each page. It may be read while the heap grows.
struct HeapPageTable {
  static constexpr unsigned kPagesPerWord = 16;

  const uint32_t* words = nullptr;
  uint32_t pages = 0;
  uint32_t page_shift = 0;

  /// Whether memory is behind the whole range. An empty range counts as one byte.
  [[nodiscard]] WARPSHMEM_INLINE bool is_committed(uint64_t offset, uint64_t bytes) const {
    return has_at_least(offset, bytes, PageUse::library, PageUse::library);
  }
  [[nodiscard]] WARPSHMEM_INLINE bool serves_program(uint64_t offset, uint64_t bytes) const {
    return has_at_least(offset, bytes, PageUse::first, PageUse::next);
  }

 private:
  [[nodiscard]] WARPSHMEM_INLINE bool has_at_least(uint64_t offset, uint64_t bytes, PageUse use,
                                                   PageUse later_use) const {
    const uint64_t last = offset + larger<uint64_t>(bytes, 1) - 1;
    if (last < offset || last >> page_shift >= pages) return false;
    WARPSHMEM_NO_UNROLL
    for (uint64_t page = offset >> page_shift; page <= last >> page_shift;
         ++page, use = later_use) {
      const uint64_t word = load_relaxed(words + page / kPagesPerWord, 4);
      if ((word >> page % kPagesPerWord * 2) % 4 < static_cast<unsigned>(use)) return false;
    }
    return true;
  }
};

}  // namespace warpshmem
