// The memory in which device code finds a window's key and parts. It lasts as long as the job, so
// that a handle which outlives its window finds another key there, and not freed memory.
#pragma once

#include <span>
#include <vector>

#include "core/backend/device.h"

namespace warpshmem {

class WindowTables {
 public:
  WindowTables(Device& device, std::size_t pes)
      : device_(device), table_bytes_(sizeof(std::uint64_t) + pes * sizeof(WindowPart)) {}

  /// Fills a free table, and points `handle` at it.
  void open(WindowHandle& handle, std::span<const WindowPart> parts);
  void close(const WindowHandle& handle);

 private:
  void add_slab();

  Device& device_;
  std::size_t table_bytes_;
  std::vector<Undo> gpu_slabs_;
  std::vector<std::vector<char>> host_slabs_;
  std::vector<char*> free_;
};

}  // namespace warpshmem
