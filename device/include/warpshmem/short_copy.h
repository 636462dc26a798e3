// Copies of a few words for each thread. Their time is one trip to memory and the instructions
// before it, so they skip the cutting into head, body and tail that copy() does.
#pragma once

#include "primitives/memory.h"

namespace warpshmem {

/// The widest word, of at most `most` bytes, that divides both addresses and the length.
WARPSHMEM_INLINE unsigned widest_word(const void* to, const void* from, size_t bytes,
                                      unsigned most) {
  const auto bits = static_cast<unsigned>(address_bits(to) | address_bits(from) | bytes | most);
  return bits & (0 - bits);
}

/// The words that one thread loads before it stores any.
constexpr unsigned kShortCopyWords = 4;

/// Of so few bytes, copy() would move all word by word too, and one at a time.
constexpr unsigned kAlwaysShortBytes = 2 * sizeof(Vector);

template <class Group>
WARPSHMEM_INLINE bool is_short_copy(const Group& group, const void* to, const void* from,
                                    size_t bytes) {
  const unsigned width = widest_word(to, from, bytes, sizeof(Vector));
  return bytes <= larger(kShortCopyWords * group.size() * width, kAlwaysShortBytes);
}

template <class Source, unsigned Width, class Group>
WARPSHMEM_INLINE void copy_words(const Group& group, char* to, const char* from, unsigned bytes) {
  const unsigned pitch = group.size() * Width;
  WARPSHMEM_NO_UNROLL
  for (unsigned first = group.rank() * Width; first < bytes; first += kShortCopyWords * pitch) {
    Vector words[kShortCopyWords] = {};
    WARPSHMEM_UNROLL
    for (unsigned k = 0; k < kShortCopyWords; ++k) {
      const unsigned offset = first + k * pitch;
      if (offset >= bytes) continue;
      if constexpr (Width == sizeof(Vector)) {
        words[k] = Source::load(from + offset);
      } else {
        words[k].low = Source::load(from + offset, Width);
      }
    }
    WARPSHMEM_UNROLL
    for (unsigned k = 0; k < kShortCopyWords; ++k) {
      const unsigned offset = first + k * pitch;
      if (offset >= bytes) continue;
      if constexpr (Width == sizeof(Vector)) {
        PlainAccess::store(to + offset, words[k]);
      } else {
        PlainAccess::store(to + offset, words[k].low, Width);
      }
    }
  }
}

/// The contract of copy(), where is_short_copy() holds. An aligned scalar is never torn.
template <class Source, class Group>
WARPSHMEM_INLINE void short_copy(const Group& group, void* destination, const void* source,
                                 size_t bytes) {
  char* const to = static_cast<char*>(destination);
  const char* const from = static_cast<const char*>(source);
  const auto length = static_cast<unsigned>(bytes);
  const unsigned width = widest_word(to, from, bytes, sizeof(Vector));
  if (width == sizeof(Vector)) return copy_words<Source, sizeof(Vector)>(group, to, from, length);
  if (width == 4) return copy_words<Source, 4>(group, to, from, length);
  if (width == 8) return copy_words<Source, 8>(group, to, from, length);
  if (width == 1) return copy_words<Source, 1>(group, to, from, length);
  copy_words<Source, 2>(group, to, from, length);
}

}  // namespace warpshmem
