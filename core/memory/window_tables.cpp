#include "core/memory/window_tables.h"

#include "transports/kernel_access.h"

namespace warpshmem {

void WindowTables::add_slab() {
  KernelAccess* const kernels = device_.kernel_access();
  if (kernels == nullptr) return free_.push_back(host_slabs_.emplace_back(table_bytes_).data());
  const std::size_t bytes = round_up(table_bytes_, kHeapPage);
  auto [start, release] = kernels->allocate(bytes);
  gpu_slabs_.push_back(std::move(release));
  for (std::size_t table = bytes / table_bytes_; table-- > 0;) {
    free_.push_back(static_cast<char*>(start) + table * table_bytes_);
  }
}

void WindowTables::open(WindowHandle& handle, std::span<const WindowPart> parts) {
  if (free_.empty()) add_slab();
  char* const table = free_.back();
  device_.write(table + sizeof handle.key, parts.data(), parts.size_bytes());
  device_.write(table, &handle.key, sizeof handle.key);
  free_.pop_back();
  handle.live_key = reinterpret_cast<const std::uint64_t*>(table);
  handle.parts = reinterpret_cast<const WindowPart*>(table + sizeof handle.key);
}

void WindowTables::close(const WindowHandle& handle) {
  if (handle.live_key == nullptr) return;
  auto* const table = const_cast<std::uint64_t*>(handle.live_key);
  device_.zero(table, sizeof handle.key);
  free_.push_back(reinterpret_cast<char*>(table));
}

}  // namespace warpshmem
