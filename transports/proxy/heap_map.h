// The proxy's view of the heap: its valid pages, and the keys for direct access to its segments.
// Offsets far beyond the heap are those of windows.
#pragma once

#include <map>

#include "runtime/heap/heap_memory.h"
#include "transports/proxy/window_map.h"
#include "warpshmem/state/heap_page_table.h"

namespace warpshmem::proxy {

class HeapMap {
 public:
  HeapMap(Location base, HeapPageTable pages) : base_(base), pages_(pages) {}

  /// `part` is one of registrations_of(). Both lists have an entry for each rail, and the first is
  /// empty if the part is not registered here.
  void add(Segment part, std::vector<Region> regions);
  void add_keys(int pe, Segment part, std::vector<RemoteKey> keys);
  void remove(Segment part) { segments_.erase(part.offset); }

  [[nodiscard]] Location at(std::uint64_t offset) const {
    return WindowMap::has_offset(offset) ? windows_.at(offset) : base_ + offset;
  }
  [[nodiscard]] std::uint64_t offset_of(const void* address) const;
  [[nodiscard]] bool contains(std::uint64_t offset, std::uint64_t bytes) const {
    return pages_.is_committed(offset, bytes);
  }
  /// Whether a peer may name the range.
  [[nodiscard]] bool exposes(std::uint64_t offset, std::uint64_t bytes) const {
    return contains(offset, bytes) || windows_.exposes(offset, bytes);
  }
  [[nodiscard]] WindowMap& windows() { return windows_; }
  [[nodiscard]] const WindowMap& windows() const { return windows_; }

  [[nodiscard]] std::optional<Stretch<void*>> descriptor(std::size_t rail,
                                                         std::uint64_t offset) const;
  [[nodiscard]] std::optional<Stretch<RemoteKey>> key(std::size_t rail, int pe,
                                                      std::uint64_t offset) const;

 private:
  struct Entry {
    Segment segment;
    std::vector<Region> regions;
    std::map<int, std::vector<RemoteKey>> keys;
  };

  [[nodiscard]] const Entry* find(std::uint64_t offset) const;

  Location base_;
  HeapPageTable pages_;
  std::map<std::uint64_t, Entry> segments_;
  WindowMap windows_;
};

}  // namespace warpshmem::proxy
