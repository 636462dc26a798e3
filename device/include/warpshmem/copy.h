// Copies by a group of threads, at any alignment.
//
// An SM reaches its full rate only with many 16-byte loads in flight, so each thread loads a batch
// before it stores any. No byte outside the source is read.
#pragma once

#include "primitives/group.h"
#include "primitives/memory.h"

namespace warpshmem {

/// Loads in flight for each thread. They take 32 registers, which leaves a 1024-thread block room
/// to launch. Tuned with the block put cases of warpshmem-perf on an H100.
constexpr unsigned kLoadsInFlight = 8;

/// Deals out `count` items, up to `Depth` at a time to each thread: calls `visit(first, n)` for the
/// items `first + k * Group::kLanes`, k < n. The constant stride keeps addresses out of registers.
template <unsigned Depth, class Group, class Visit>
WARPSHMEM_INLINE void for_each_batch(const Group& group, size_t count, Visit visit) {
  constexpr unsigned kLanes = Group::kLanes;
  // A last, partial warp sits out; a group smaller than a warp plays all its lanes in turn.
  const unsigned workers = larger(kLanes, group.size() / kLanes * kLanes);
  WARPSHMEM_NO_UNROLL
  for (unsigned worker = group.rank(); worker < workers; worker += group.size()) {
    WARPSHMEM_NO_UNROLL
    for (size_t first = worker / kLanes * kLanes * Depth + worker % kLanes; first < count;
         first += size_t{workers} * Depth) {
      const auto left =
          static_cast<unsigned>(smaller<size_t>(count - first, size_t{Depth} * kLanes));
      visit(first, (left + kLanes - 1) / kLanes);
    }
  }
}

/// Calls `store(i, load(i))` for each of `count` items, with the loads of a batch first.
template <unsigned Depth, class Group, class Load, class Store>
WARPSHMEM_INLINE void move_items(const Group& group, size_t count, Load load, Store store) {
  for_each_batch<Depth>(group, count, [&](size_t first, unsigned n) {
    decltype(load(first)) items[Depth] = {};
    WARPSHMEM_UNROLL
    for (unsigned k = 0; k < Depth; ++k) {
      if (k < n) items[k] = load(first + k * Group::kLanes);
    }
    WARPSHMEM_UNROLL
    for (unsigned k = 0; k < Depth; ++k) {
      if (k < n) store(first + k * Group::kLanes, items[k]);
    }
  });
}

/// Two neighbouring aligned vectors, which hold one unaligned vector between them.
struct Straddle {
  Vector first;
  Vector second;

  /// The 16 bytes that start `skew` bytes in, for a skew of 1 to 15.
  [[nodiscard]] WARPSHMEM_INLINE Vector at(unsigned skew) const {
    const bool upper = skew >= 8;
    const uint64_t low = upper ? first.high : first.low;
    const uint64_t middle = upper ? second.low : first.high;
    const uint64_t high = upper ? second.high : second.low;
    const unsigned bits = skew % 8 * 8;
    // The left shift is split because a shift by 64 is undefined.
    return {(low >> bits) | (middle << 1 << (63 - bits)),
            (middle >> bits) | (high << 1 << (63 - bits))};
  }
};

/// `to` is aligned to a vector. If `from` is not, the aligned vectors around it must be readable.
template <class Source, class Group>
WARPSHMEM_INLINE void copy_vectors(const Group& group, char* to, const char* from, size_t count) {
  const auto skew = static_cast<unsigned>(address_bits(from) % sizeof(Vector));
  if (skew == 0) {
    move_items<kLoadsInFlight>(
        group, count, [&](size_t i) { return Source::load(from + i * sizeof(Vector)); },
        [&](size_t i, Vector vector) { PlainAccess::store(to + i * sizeof(Vector), vector); });
    return;
  }
  move_items<kLoadsInFlight / 2>(
      group, count,
      [&](size_t i) {
        const char* aligned = from - skew + i * sizeof(Vector);
        return Straddle{Source::load(aligned), Source::load(aligned + sizeof(Vector))};
      },
      [&](size_t i, const Straddle& pair) {
        PlainAccess::store(to + i * sizeof(Vector), pair.at(skew));
      });
}

/// Copies the first `head` bytes and all that follow the `body` bytes after them. It uses the
/// widest word that the alignment allows, so that an aligned scalar is never torn.
template <class Source, class Group>
WARPSHMEM_INLINE void copy_edges(const Group& group, char* to, const char* from, size_t bytes,
                                 unsigned head, size_t body) {
  const auto alignment = static_cast<unsigned>(address_bits(to) | address_bits(from) | bytes | 8);
  const unsigned width = alignment & (0 - alignment);
  const auto edge_bytes = static_cast<unsigned>(bytes - body);
  WARPSHMEM_NO_UNROLL
  for (unsigned edge = group.rank() * width; edge < edge_bytes; edge += group.size() * width) {
    const size_t offset = edge < head ? edge : edge + body;
    PlainAccess::store(to + offset, Source::load(from + offset, width), width);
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
  const size_t vectors = bytes < head + overhang ? 0 : (bytes - head - overhang) / kVector;

  if (vectors != 0) copy_vectors<Source>(group, to + head, from + head, vectors);
  if (vectors * kVector != bytes)
    copy_edges<Source>(group, to, from, bytes, head, vectors * kVector);
}

#ifndef __CUDA_ARCH__
template <class Source>
void copy(const HostThread& /*group*/, void* destination, const void* source, size_t bytes) {
  if (bytes != 0) __builtin_memmove(destination, source, bytes);
}
#endif

/// The first `bytes` (1 to 16) at `address`, at any alignment, padded with zeros.
WARPSHMEM_INLINE Vector load_partial(const char* address, unsigned bytes) {
  if (bytes == sizeof(Vector) && address_bits(address) % sizeof(Vector) == 0) {
    return PlainAccess::load(address);
  }
  Vector vector = {};
  if ((address_bits(address) | bytes) % 4 == 0) {
    WARPSHMEM_UNROLL
    for (unsigned i = 0; i < sizeof(Vector); i += 4) {
      if (i < bytes)
        (i < 8 ? vector.low : vector.high) |= PlainAccess::load(address + i, 4) << (i % 8 * 8);
    }
    return vector;
  }
  WARPSHMEM_NO_UNROLL
  for (unsigned i = bytes; i-- > 0;) {
    vector = {vector.low << 8 | PlainAccess::load(address + i, 1),
              vector.high << 8 | vector.low >> 56};
  }
  return vector;
}

WARPSHMEM_INLINE void store_partial(char* address, Vector vector, unsigned bytes) {
  if (bytes == sizeof(Vector) && address_bits(address) % sizeof(Vector) == 0) {
    PlainAccess::store(address, vector);
    return;
  }
  const unsigned width = (address_bits(address) | bytes) % 4 == 0 ? 4 : 1;
  WARPSHMEM_NO_UNROLL
  for (unsigned i = 0; i < bytes; i += width) {
    PlainAccess::store(address + i, vector.low, width);
    vector = {vector.low >> (8 * width) | vector.high << (64 - 8 * width),
              vector.high >> (8 * width)};
  }
}

/// Calls `visit(offset)` for each vector of `bytes`. One thread always gets the same offsets.
template <class Group, class Visit>
WARPSHMEM_INLINE void for_each_vector(const Group& group, unsigned bytes, Visit visit) {
  WARPSHMEM_NO_UNROLL
  for (unsigned offset = group.rank() * sizeof(Vector); offset < bytes;
       offset += group.size() * sizeof(Vector)) {
    visit(offset);
  }
}

/// How much of the vector at `offset` lies within `bytes`.
WARPSHMEM_INLINE unsigned vector_bytes(size_t offset, size_t bytes) {
  return static_cast<unsigned>(smaller(bytes - offset, sizeof(Vector)));
}

}  // namespace warpshmem
