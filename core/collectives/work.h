// What a backend is given for a host or stream collective. On a GPU it is a kernel's parameter.
#pragma once

#include "core/collectives/any_collective.h"
#include "warpshmem/collectives/algorithm.h"
#include "warpshmem/copy/partial.h"

namespace warpshmem {

/// What follows a reduce whose `row_length` is not 0.
struct RmsNorm {
  static constexpr size_t kLongestRow = 1 << 16;

  char* residual = nullptr;
  const char* weight = nullptr;
  float epsilon = 0;
};

struct CollectiveWork {
  TeamShape shape;
  AnyCollective call;
  Plan plan;
  Inboxes inboxes;
  Slots slots;
  Signature signature;
  Vector buffers;     ///< see buffers_of()
  uint32_t patience;  ///< see crew.h
  RmsNorm norm;
  ptrdiff_t distances[kMostFlat];  ///< to the heaps of a flat team's members

  /// Whether it can run as a CommonCollective. Its sums are FloatSums, and the LL protocol and
  /// RMSNorm meet only whole, aligned vectors and no division.
  [[nodiscard]] bool is_common() const {
    const FloatSums sums = {call.reducer()};
    if (reduces(call.kind) && !sums.applies()) return false;
    if (plan.algorithm == Algorithm::direct && call.row_length == 0) return true;
    if (sums.divides()) return false;
    return (address_bits(call.destination) | address_bits(call.source) | call.bytes() |
            address_bits(norm.residual) | address_bits(norm.weight) |
            call.row_length * call.extent.width) %
               sizeof(Vector) ==
           0;
  }
};

/// The vector at `address`, which is `offset` into a run of `bytes`.
template <bool IsWhole>
WARPSHMEM_INLINE Vector load_vector(const char* address, unsigned offset, unsigned bytes) {
  return IsWhole ? PlainAccess::load(address) : load_partial(address, vector_bytes(offset, bytes));
}
template <bool IsWhole>
WARPSHMEM_INLINE void store_vector(char* address, Vector vector, unsigned offset, unsigned bytes) {
  if (IsWhole) return PlainAccess::store(address, vector);
  store_partial(address, vector, vector_bytes(offset, bytes));
}

/// The slices of an alltoallv whose counts the backend reads (warpshmem_slices_t).
struct SliceTable {
  const int64_t* counts = nullptr;
  const int64_t* offsets = nullptr;
  size_t rows = 0;
};

struct ListedMessage {
  char* data;
  size_t count;  ///< in rows, where the call has them
  uint16_t peer;
  ElementType type;
  bool is_sent;
};

/// The messages of an alltoall, of an alltoallv with tables, or else of the list.
struct MessageWork {
  /// They must fit in a kernel's 4 KiB of parameters.
  static constexpr unsigned kMostListed = 128;

  CollectiveWork common;
  bool meets;  ///< the members first compare their calls
  SliceTable sent;
  SliceTable received;
  unsigned listed;
  ListedMessage list[kMostListed];
};

/// The blocks of a call of `bytes` wait this many clock_ticks() before they leave it to one. That
/// one moves some 20 GB/s, and so adds at most a fiftieth to the time that has been lost by then.
inline uint32_t patience_for(size_t bytes) {
  constexpr size_t kBytesPerTick = 400 << 10;
  return static_cast<uint32_t>(10 + smaller<size_t>(bytes / kBytesPerTick, 1 << 20));
}

}  // namespace warpshmem
