// The program's part of the heap. Every change is collective, and leaves all PEs alike.
#pragma once

#include <mutex>

#include "core/backend/device.h"
#include "core/memory/multicast.h"
#include "core/memory/pending_frees.h"
#include "core/routing/network.h"
#include "runtime/heap/heap_layout.h"
#include "runtime/heap/offset_allocator.h"

namespace warpshmem {

class SymmetricHeap {
 public:
  static constexpr std::size_t kDefaultAlignment = 512;

  struct Request {
    std::string_view call;
    std::size_t bytes = 0;
    std::size_t alignment = kDefaultAlignment;
    bool zeroed = false;
  };

  SymmetricHeap(const Settings& settings, const HeapLayout& layout, OobGroup& world, Device& device,
                HeapMappings& mappings, Network& network, Multicast& multicast);

  /// The caller of any other member holds this. It throws if another thread does: were it to wait,
  /// the threads could come in another order on each PE.
  [[nodiscard]] std::unique_lock<std::mutex> claim();

  /// Throws a CollectiveError if the memory cannot be had, which changes nothing.
  [[nodiscard]] void* allocate(const Request& request);
  void free(void* address);
  /// 0 unless an allocation starts at `address`.
  [[nodiscard]] std::size_t size_of(const void* address) const {
    return allocations_.size_at(offset_of(address)).value_or(0);
  }

  /// Gives a symmetric address for the memory of `buffer`. That is `preferred` if all PEs ask for
  /// the same free place among the registered buffers. Throws a CollectiveError likewise.
  [[nodiscard]] void* register_buffer(void* buffer, std::size_t bytes, const void* preferred);
  void unregister_buffer(void* address, std::size_t bytes);

 private:
  [[nodiscard]] std::size_t offset_of(const void* address) const;
  [[nodiscard]] CollectiveError beyond_limit(std::size_t bytes) const;
  void publish_pages(Segment changed);
  [[nodiscard]] std::size_t place(const Request& request);
  void grow_for(std::size_t bytes, std::size_t alignment);
  void grow(Segment segment);
  void add_segment(Segment segment, const std::function<void()>& place);

  std::mutex mutex_;
  std::size_t growth_step_;
  HeapLayout layout_;
  OobGroup& world_;
  Device& device_;
  HeapMappings& mappings_;
  HeapMemory& memory_;
  Network& network_;
  Multicast& multicast_;
  OffsetAllocator allocations_{kDefaultAlignment};
  PendingFrees freed_;
  OffsetAllocator buffers_{kHeapPage};
  std::size_t grown_to_;
};

}  // namespace warpshmem
