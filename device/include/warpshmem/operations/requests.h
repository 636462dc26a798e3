// The arguments of point-to-point operations, with their types erased. Device code passes
// constants that fold away; the library passes the same structs to its kernels.
#pragma once

#include "../primitives/atomic.h"

namespace warpshmem {

struct Extent {
  size_t count;
  size_t width;

  [[nodiscard]] WARPSHMEM_INLINE size_t bytes() const { return count * width; }
};

/// Where an operation goes. A transport with several queues to a PE picks one by the channel, or
/// for NVSHMEMX_QP_ANY by the caller's block.
struct Target {
  int pe;
  int channel = NVSHMEMX_QP_ANY;
};

/// What a quiet or a fence of some channels covers.
struct Channels {
  int pe;
  const int* handles;
  int count;

  /// The calls that name no channel take any queue, so their handle stands for all.
  [[nodiscard]] WARPSHMEM_INLINE bool is_everything(int i) const {
    return pe == NVSHMEMX_PE_ALL || handles[i] == NVSHMEMX_QP_ALL ||
           handles[i] == NVSHMEMX_QP_DEFAULT;
  }
};

enum class Completion : uint8_t {
  blocking,  ///< a put's source is free, and a get's data has arrived, when the call returns
  at_quiet,
  deferred,  ///< the same, and it need not start before a later call on its channel
  batched,   ///< at_quiet, in a region that lets a network hold it until the region's end
};

struct Strided {
  void* destination;
  const void* source;
  ptrdiff_t destination_stride;  ///< in elements
  ptrdiff_t source_stride;
  Extent extent;
};

struct Signal {
  uint64_t* address;
  uint64_t value;
  int op;
  bool follows_puts = false;  ///< see Atomic

  [[nodiscard]] WARPSHMEM_INLINE bool is_valid() const {
    return op == NVSHMEM_SIGNAL_SET || op == NVSHMEM_SIGNAL_ADD;
  }
  [[nodiscard]] WARPSHMEM_INLINE Atomic as_atomic() const {
    const AtomicOp update = op == NVSHMEM_SIGNAL_SET ? AtomicOp::swap : AtomicOp::add;
    return {address, value, 0, update, sizeof value, false, follows_puts};
  }
  [[nodiscard]] WARPSHMEM_INLINE Atomic after_puts() const { return as_atomic().after_puts(); }
};

}  // namespace warpshmem
