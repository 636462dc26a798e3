// Heaps that grow: one address range holds a slot for each PE of the node, and segments are mapped
// into it by descriptor. A peer's address is then ours plus a multiple of the span.
#pragma once

#include "runtime/base/deadline.h"
#include "runtime/heap/descriptor_exchange.h"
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
  [[nodiscard]] virtual FileDescriptor create(std::size_t bytes) = 0;
  [[nodiscard]] virtual Undo map(char* address, std::size_t bytes,
                                 const FileDescriptor& memory) = 0;

  /// The descriptor of memory that the program made.
  [[nodiscard]] virtual FileDescriptor describe(void* /*buffer*/, std::size_t /*bytes*/) {
    throw Error(Status::not_supported, "a heap in host memory cannot take in a buffer");
  }

  /// See HeapMemory::joins_segments.
  [[nodiscard]] virtual bool joins_segments() const { return true; }
};

/// `timeout` bounds the wait for a peer's descriptor.
[[nodiscard]] std::unique_ptr<HeapMemory> make_window_memory(std::unique_ptr<Mapper> mapper,
                                                             Window window, Seconds timeout);

}  // namespace warpshmem
