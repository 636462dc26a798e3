// The owner of all that is mapped for one PE's heap: its own segments, those of its peers, and the
// table of valid pages. Whoever shares this object keeps them mapped, also after finalize.
#pragma once

#include <map>
#include <mutex>
#include <vector>

#include "runtime/heap/heap_memory.h"
#include "warpshmem/state/heap_page_table.h"

namespace warpshmem {

/// The words behind a HeapPageTable. One thread changes them, and any may read.
class HeapPages {
 public:
  explicit HeapPages(std::size_t span, std::size_t page_bytes = kHeapPage);

  /// `use` is that of the first page. The others continue it.
  void mark(Segment segment, PageUse use);

  [[nodiscard]] const HeapPageTable& table() const { return table_; }
  [[nodiscard]] ByteView bytes() const { return std::as_bytes(std::span(words_)); }

 private:
  std::vector<std::uint32_t> words_;
  HeapPageTable table_;
};

class HeapMappings {
 public:
  HeapMappings(std::unique_ptr<HeapMemory> memory, std::size_t span)
      : memory_(std::move(memory)), pages_(span) {}

  [[nodiscard]] char* base() const { return memory_->base(); }
  [[nodiscard]] HeapMemory& memory() { return *memory_; }
  [[nodiscard]] const HeapPages& pages() const { return pages_; }

  /// Held around the local steps that add a segment, and never while waiting for a PE's call, since
  /// one thread may make a team while another grows the heap.
  [[nodiscard]] std::mutex& growth_mutex() { return growth_mutex_; }

  void commit(Segment segment, PageUse use);
  void register_buffer(Segment segment, void* buffer);

  /// As HeapMemory::map_peer, unless it is mapped already.
  void map_peer(int slot, ByteView export_handle, Segment segment, Deadline deadline);

  /// Unmaps ours and the peers'. `stop_traffic` runs first, once no new request can name it.
  void release(Segment segment, const std::function<void()>& stop_traffic);

  void unmap_peers() { peers_.clear(); }

 private:
  std::unique_ptr<HeapMemory> memory_;
  HeapPages pages_;
  std::mutex growth_mutex_;
  // By offset, and then by slot.
  std::map<std::size_t, Undo> own_;
  std::map<std::size_t, std::map<int, Undo>> peers_;
};

}  // namespace warpshmem
