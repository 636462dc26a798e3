// Copies by a group of threads, at any alignment. No byte outside the source is read.
#pragma once

#include "../primitives/group.h"
#include "batch.h"
#include "partial.h"
#include "short_copy.h"

namespace warpshmem {

/// The 16 bytes that start `skew` bytes (1 to 15) past an aligned address. They lie in one `whole`
/// aligned vector and in the 8 bytes `beside` it: after it for a skew below 8, and else before it.
WARPSHMEM_INLINE Vector straddle(Vector whole, uint64_t beside, unsigned skew) {
  const bool upper = skew >= 8;
  const uint64_t pairs[3] = {upper ? beside : whole.low, upper ? whole.low : whole.high,
                             upper ? whole.high : beside};
  const auto word = [&](unsigned i) { return static_cast<uint32_t>(pairs[i / 2] >> (i % 2 * 32)); };
  const auto chosen = [&](unsigned i) { return (skew & 4) != 0 ? word(i + 1) : word(i); };
  const auto shifted = [&](unsigned i) -> uint64_t {
    return funnel_shift(chosen(i), chosen(i + 1), skew % 4 * 8);
  };
  return {shifted(0) | shifted(1) << 32, shifted(2) | shifted(3) << 32};
}

template <class Source, unsigned Width, class Group>
WARPSHMEM_INLINE void copy_aligned(const Group& group, char* to, const char* from, size_t bytes) {
  using Vectors = Batch<Group, kLoadsInFlight<Group>, Width>;
  Vectors::walk(group, bytes, [&](unsigned step, unsigned left) {
    from = opaque(from + step);
    to = opaque(to + step);
    Vectors(Source{}, from, left).store(to);
  });
}

/// The threads that copy one row where the group allows it. Rows of a single warp cost 16 blocks
/// of an H100 an eighth of their rate (the block get cases of warpshmem-perf), and rows as wide as
/// any block would cost registers for their pitch.
template <class Group>
constexpr unsigned kWideRow = 0;
#ifdef __CUDA_ARCH__
template <>
inline constexpr unsigned kWideRow<Block> = 256;
#endif

/// Cutting a vector from two takes two loads. A group that can afford only one copies skewed data
/// by words, and is given less than 4 GiB.
template <class Group>
constexpr bool kCutsVectors = kLoadsInFlight<Group> >= 2;

/// `to` is aligned to a vector. If `from` is not, the aligned vectors around it must be readable.
template <class Source, class Group>
WARPSHMEM_INLINE void copy_vectors(const Group& group, char* to, const char* from, size_t count) {
  const auto skew = static_cast<unsigned>(address_bits(from) % sizeof(Vector));
  if (skew == 0 || !kCutsVectors<Group>) {
    if constexpr (kWideRow<Group> != 0) {
      if (group.size() % kWideRow<Group> == 0) {
        return copy_aligned<Source, kWideRow<Group>>(group, to, from, count * sizeof(Vector));
      }
    }
    return copy_aligned<Source, Group::kLanes>(group, to, from, count * sizeof(Vector));
  }
  using Vectors = Batch<Group, (kLoadsInFlight<Group> + 1) / 2>;
  const char* whole = from - skew + (skew >= 8 ? sizeof(Vector) : 0);
  const int to_beside = skew >= 8 ? -8 : int{sizeof(Vector)};
  Vectors::walk(group, count * sizeof(Vector), [&](unsigned step, unsigned left) {
    whole = opaque(whole + step);
    to = opaque(to + step);
    const Vectors besides(Source{}, whole + to_beside, left, 8);
    besides.store_merged(to, Vectors(Source{}, whole, left), [&](Vector beside, Vector vector) {
      return straddle(vector, beside.low, skew);
    });
  });
}

/// Copies the first `head` bytes and all that follow the `body` bytes after them. It uses the
/// widest word that the alignment allows, so that an aligned scalar is never torn. The group's last
/// threads do it, which have the least of the body.
template <class Source, class Group>
WARPSHMEM_INLINE void copy_edges(const Group& group, char* to, const char* from, size_t bytes,
                                 unsigned head, size_t body) {
  const unsigned width = widest_word(to, from, bytes, 8);
  const auto edge_bytes = static_cast<unsigned>(bytes - body);
  WARPSHMEM_NO_UNROLL
  for (unsigned edge = (group.size() - 1 - group.rank()) * width; edge < edge_bytes;
       edge += group.size() * width) {
    const size_t offset = edge < head ? edge : edge + body;
    PlainAccess::store(to + offset, Source::load(from + offset, width), width);
  }
}

/// The same for a lone thread, to which each word would cost a trip to memory.
template <class Source>
WARPSHMEM_INLINE void copy_edges_alone(char* to, const char* from, size_t bytes, unsigned head,
                                       size_t body) {
  WARPSHMEM_NO_UNROLL
  for (size_t start = 0, end = smaller<size_t>(head, bytes);; start = end + body, end = bytes) {
    short_copy<Source>(Thread{}, to + start, from + start, end - start);
    if (end == bytes) return;
  }
}

/// Copies `bytes`, loading through `Source` (PlainAccess or PeerAccess). It does not synchronise
/// the group. The ranges are the same or do not overlap.
template <class Source, class Group>
WARPSHMEM_INLINE void copy(const Group& group, void* destination, const void* source,
                           size_t bytes) {
  constexpr unsigned kVector = sizeof(Vector);
  char* to = static_cast<char*>(destination);
  const char* from = static_cast<const char*>(source);

  unsigned head = (0 - address_bits(to)) % kVector;
  const unsigned skew = (address_bits(from) + head) % kVector;
  // A skewed vector is cut from two aligned ones, and both must lie inside the source.
  if (head < skew) head += kVector;
  const unsigned overhang = (kVector - skew) % kVector;
  const bool is_all_edge = bytes < head + overhang || (!kCutsVectors<Group> && skew != 0);
  const size_t vectors = is_all_edge ? 0 : (bytes - head - overhang) / kVector;

  // The edges come first, so that they keep no registers while the body runs.
  if (vectors * kVector != bytes) {
    if constexpr (Group::kLanes == 1 && kLoadsInFlight<Group> == kFullDepth) {
      copy_edges_alone<Source>(to, from, bytes, head, vectors * kVector);
    } else {
      copy_edges<Source>(group, to, from, bytes, head, vectors * kVector);
    }
  }
  if (vectors != 0) copy_vectors<Source>(group, to + head, from + head, vectors);
}

#ifndef __CUDA_ARCH__
template <class Source>
void copy(const HostThread& /*group*/, void* destination, const void* source, size_t bytes) {
  if (bytes != 0) __builtin_memmove(destination, source, bytes);
}
template <class Source, unsigned Loads>
void copy(const FewLoads<HostThread, Loads>& /*group*/, void* destination, const void* source,
          size_t bytes) {
  copy<Source>(HostThread{}, destination, source, bytes);
}
#endif

}  // namespace warpshmem
