// Copies of a few words for each thread. Their time is one trip to memory and the instructions
// before it, so they skip the cutting into head, body and tail that copy() does.
#pragma once

#include "../primitives/memory.h"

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

/// A warp's 4-byte words fill a cache line. Two rounds of them end before copy()'s trips for the
/// edges and the body, which take more instructions.
template <class Group>
WARPSHMEM_INLINE bool is_short_copy(const Group& group, const void* to, const void* from,
                                    size_t bytes) {
  const unsigned width = widest_word(to, from, bytes, sizeof(Vector));
  const unsigned width_of_all_rounds = Group::kLanes > 1 && width == 4 ? 2 * 4 : width;
  return bytes <= larger(kShortCopyWords * group.size() * width_of_all_rounds, kAlwaysShortBytes);
}

/// The same where a peer waits for the copy, so that latency counts and the number of accesses does
/// not. Two rounds of a lone thread's words end before the three trips for head, tail and body.
template <class Group>
WARPSHMEM_INLINE bool is_short_awaited_copy(const Group& group, const void* to, const void* from,
                                            size_t bytes) {
  const bool is_in_words = widest_word(to, from, bytes, sizeof(Vector)) >= 4;
  if (Group::kLanes == 1 && is_in_words) return bytes <= 2 * kAlwaysShortBytes;
  return is_short_copy(group, to, from, bytes);
}

/// Copies a word, and those of the next Words - 1, `pitch` bytes apart, that start less than `left`
/// bytes in. All loads are in flight together, and a thread with one word runs no other's code.
template <class Source, unsigned Width, unsigned Words>
WARPSHMEM_INLINE void copy_nested(char* to, const char* from, unsigned pitch, unsigned left) {
  Vector word = {};
  if constexpr (Width == sizeof(Vector)) {
    word = Source::load(from);
  } else {
    word.low = Source::load(from, Width);
  }
  if constexpr (Words > 1) {
    if (left > pitch)
      copy_nested<Source, Width, Words - 1>(to + pitch, from + pitch, pitch, left - pitch);
  }
  if constexpr (Width == sizeof(Vector)) {
    PlainAccess::store(to, word);
  } else {
    PlainAccess::store(to, word.low, Width);
  }
}

template <class Source, unsigned Width, class Group>
WARPSHMEM_INLINE void copy_words(const Group& group, char* to, const char* from, unsigned bytes) {
  // A lone thread has its addresses as constant offsets, which leaves registers for more words.
  constexpr unsigned kWords = (Group::kLanes == 1 && Width < 8 ? 2 : 1) * kShortCopyWords;
  const unsigned pitch = group.size() * Width;
  WARPSHMEM_NO_UNROLL
  for (unsigned first = group.rank() * Width; first < bytes; first += kWords * pitch) {
    copy_nested<Source, Width, kWords>(to + first, from + first, pitch, bytes - first);
  }
}

/// The contract of copy(), for a short copy of either kind. An aligned scalar is never torn.
template <class Source, class Group>
WARPSHMEM_INLINE void short_copy(const Group& group, void* destination, const void* source,
                                 size_t bytes) {
  char* const to = no_hoist(static_cast<char*>(destination));
  const char* const from = no_hoist(static_cast<const char*>(source));
  const auto length = static_cast<unsigned>(bytes);
  const unsigned width = widest_word(destination, source, bytes, sizeof(Vector));
  // Tests for equality would become a jump table, which takes longer.
  if ((width & 16) != 0) return copy_words<Source, 16>(group, to, from, length);
  if ((width & 4) != 0) return copy_words<Source, 4>(group, to, from, length);
  if ((width & 1) != 0) return copy_words<Source, 1>(group, to, from, length);
  if ((width & 8) != 0) return copy_words<Source, 8>(group, to, from, length);
  copy_words<Source, 2>(group, to, from, length);
}

}  // namespace warpshmem
