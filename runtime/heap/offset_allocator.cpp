#include "runtime/heap/offset_allocator.h"

#include "warpshmem/primitives/basics.h"

namespace warpshmem {

void OffsetAllocator::add(std::size_t offset, std::size_t bytes) {
  auto next = free_.lower_bound(offset);
  if (next != free_.end() && next->first == offset + bytes) {
    bytes += next->second;
    next = erase_free(next);
  }
  if (next != free_.begin()) {
    if (const auto previous = std::prev(next); previous->first + previous->second == offset) {
      offset = previous->first;
      bytes += previous->second;
      erase_free(previous);
    }
  }
  insert_free(offset, bytes);
}

std::optional<std::size_t> OffsetAllocator::allocate(std::size_t bytes, std::size_t alignment) {
  if (bytes == 0 || bytes > SIZE_MAX - quantum_) return std::nullopt;
  bytes = round_up(bytes, quantum_);
  for (auto fit = free_by_size_.lower_bound({bytes, 0}); fit != free_by_size_.end(); ++fit) {
    const auto [size, start] = *fit;
    const std::size_t padding = (0 - start) & (alignment - 1);
    if (padding > size - bytes) continue;
    erase_free(free_.find(start));
    insert_free(start, padding);
    insert_free(start + padding + bytes, size - padding - bytes);
    allocated_[start + padding] = bytes;
    return start + padding;
  }
  return std::nullopt;
}

void OffsetAllocator::free(std::size_t offset) {
  add(offset, allocated_.at(offset));
  allocated_.erase(offset);
}

std::optional<std::size_t> OffsetAllocator::size_at(std::size_t offset) const {
  const auto found = allocated_.find(offset);
  if (found == allocated_.end()) return std::nullopt;
  return found->second;
}

std::size_t OffsetAllocator::free_until(std::size_t end) const {
  const auto after = free_.lower_bound(end);
  if (after == free_.begin()) return end;
  const auto [start, size] = *std::prev(after);
  return start + size == end ? start : end;
}

void OffsetAllocator::insert_free(std::size_t offset, std::size_t bytes) {
  if (bytes == 0) return;
  free_[offset] = bytes;
  free_by_size_.emplace(bytes, offset);
}

OffsetAllocator::Ranges::iterator OffsetAllocator::erase_free(Ranges::iterator range) {
  free_by_size_.erase({range->second, range->first});
  return free_.erase(range);
}

}  // namespace warpshmem
