// Heaps that grow: one address range holds a slot for each PE of the node, and segments are mapped
// into it by descriptor. A peer's address is then ours plus a multiple of the span.
#pragma once

#include "runtime/base/file_descriptor.h"
#include "runtime/heap/heap_memory.h"

namespace warpshmem {

/// The alignment of every slot, and so the largest that an allocation can ask for.
inline constexpr std::size_t kSlotAlignment = std::size_t{1} << 30;

/// A kind of memory that can be shared by descriptor.
class Mapper {
 public:
  struct Reservation {
    char* start;
    Undo release;
  };

  virtual ~Mapper() = default;

  /// Address space with nothing behind it, aligned to kSlotAlignment.
  [[nodiscard]] virtual Reservation reserve(std::size_t bytes) = 0;

  /// Maps new memory for `segment` at `address`.
  [[nodiscard]] virtual Undo commit(char* address, Segment segment) = 0;

  /// Maps the memory of the program's `buffer` there too.
  [[nodiscard]] virtual Undo register_buffer(char* /*address*/, Segment /*segment*/,
                                             void* /*buffer*/) {
    throw Error(Status::not_supported, "a heap in host memory cannot register a buffer");
  }

  /// A new descriptor of the memory that commit() or register_buffer() has mapped at `address`.
  [[nodiscard]] virtual FileDescriptor share(char* address) = 0;

  /// Maps `segment` from what share() gave another process.
  [[nodiscard]] virtual Undo map(char* address, Segment segment, const FileDescriptor& memory) = 0;

  // As in HeapMemory.
  [[nodiscard]] virtual bool joins_segments() const { return true; }
  virtual void discard(Segment /*segment*/) noexcept {}
  [[nodiscard]] virtual std::size_t untouched_bytes() const { return 0; }
};

[[nodiscard]] std::unique_ptr<HeapMemory> make_peer_va_memory(std::unique_ptr<Mapper> mapper,
                                                              PeerVaRange va_range);

}  // namespace warpshmem
