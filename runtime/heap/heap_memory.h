// The memory under one PE's symmetric heap, and its mappings of the heaps in its mapping domain,
// which is its node or its NVLink domain. Nothing here is collective.
#pragma once

#include <cstddef>

#include "runtime/base/deadline.h"
#include "runtime/base/undo.h"
#include "runtime/base/wire.h"

namespace warpshmem {

/// The unit in which memory is committed to the heap.
inline constexpr std::size_t kHeapPage = std::size_t{2} << 20;

/// A range of heap offsets, in whole pages, that is committed and mapped as one.
struct Segment {
  std::size_t offset = 0;
  std::size_t bytes = 0;

  [[nodiscard]] std::size_t end() const { return offset + bytes; }
};

/// A PE's place among those of its mapping domain, and the address space that each gets.
struct PeerVaRange {
  int slot = 0;
  int slots = 1;
  std::size_t span = 0;
  bool by_fabric = false;  ///< the domain has several nodes
};

/// Each Undo must be dropped before the HeapMemory that gave it. Only an offer holds a descriptor
/// for its segment.
class HeapMemory {
 public:
  virtual ~HeapMemory() = default;

  [[nodiscard]] virtual char* base() const = 0;

  /// Whether one allocation may run on from a segment into the next.
  [[nodiscard]] virtual bool joins_segments() const { return true; }

  /// Puts new memory behind `segment`. Its contents are undefined.
  [[nodiscard]] virtual Undo commit(Segment segment) = 0;

  /// Puts the memory of the program's `buffer` behind `segment`.
  [[nodiscard]] virtual Undo register_buffer(Segment /*segment*/, void* /*buffer*/) {
    throw Error(Status::not_supported,
                "only a heap in GPU memory made by CUDA VMM can register a buffer");
  }

  /// Frees the memory of a segment whose commit was rolled back, and which is unmapped again.
  virtual void discard(Segment /*segment*/) noexcept {}

  /// The host memory that is committed, but that the kernel will provide only at its first use.
  [[nodiscard]] virtual std::size_t untouched_bytes() const { return 0; }

  /// Lets the domain's other PEs map a segment until the result is dropped. Their mappings stay.
  [[nodiscard]] virtual Undo offer(Segment segment) = 0;

  /// What another PE of the domain needs to map that segment. It is a secret of the job.
  [[nodiscard]] virtual Bytes export_handle(Segment segment) const = 0;

  /// Maps a segment that the PE in `slot` offers. That PE's death ends the wait for it too.
  [[nodiscard]] virtual Undo map_peer(int slot, ByteView export_handle, Segment segment,
                                      Deadline deadline) = 0;

  /// From our heap to that of the PE in `slot`, once any of its segments is mapped.
  [[nodiscard]] virtual std::ptrdiff_t distance_to(int slot) const = 0;
};

}  // namespace warpshmem
