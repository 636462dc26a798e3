// One PE's part in a multicast object: a range of addresses at which a store reaches the same
// offset in the heaps of all members, through an NVSwitch. Nothing here is collective.
#pragma once

#include "runtime/heap/heap_memory.h"

namespace warpshmem {

/// The steps come in this order. Each Undo must be dropped before the object.
class MulticastObject {
 public:
  struct Plan {
    int members;        ///< each on a GPU of its own
    std::size_t bytes;  ///< from the heap's start, in whole pages
    bool by_fabric;     ///< as in PeerVaRange
  };

  virtual ~MulticastObject() = default;

  /// On one member. It gives what the others need to join, which is a secret of the job.
  [[nodiscard]] virtual Bytes create() = 0;
  /// On every member.
  virtual void join(ByteView export_handle, Deadline deadline) = 0;
  /// Gives the range's start. This and bind() would block until all members have joined.
  [[nodiscard]] virtual char* map() = 0;
  /// Puts our own memory at `address` behind `segment` of the range.
  [[nodiscard]] virtual Undo bind(Segment segment, char* address) = 0;
};

}  // namespace warpshmem
