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

/// Where an operation goes. A transport with several queues to a PE picks one by the channel.
struct Target {
  int pe;
  int channel = NVSHMEMX_QP_DEFAULT;
};

enum class Completion : uint8_t {
  blocking,  ///< a put's source is free, and a get's data has arrived, when the call returns
  at_quiet,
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

  [[nodiscard]] WARPSHMEM_INLINE bool is_valid() const {
    return op == NVSHMEM_SIGNAL_SET || op == NVSHMEM_SIGNAL_ADD;
  }
  [[nodiscard]] WARPSHMEM_INLINE Atomic as_atomic() const {
    const AtomicOp update = op == NVSHMEM_SIGNAL_SET ? AtomicOp::swap : AtomicOp::add;
    return {address, value, 0, update, sizeof value, false, true};
  }
};

}  // namespace warpshmem
