// Buffers of any length and alignment, walked a vector at a time. Short code rather than fast.
#pragma once

#include "../primitives/memory.h"

namespace warpshmem {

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
