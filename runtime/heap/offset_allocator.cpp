#include "runtime/heap/offset_allocator.h"

#include "warpshmem/primitives/basics.h"

namespace warpshmem {
namespace {

/// How much of a range lies at or behind its first aligned offset.
std::size_t aligned_room(std::size_t offset, std::size_t bytes, std::size_t alignment) {
  return bytes - smaller(bytes, (0 - offset) & (alignment - 1));
}

}  // namespace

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
  const Index& index = index_for(larger(alignment, quantum_));
  const auto fit = index.lower_bound({bytes, 0});
  if (fit == index.end()) return std::nullopt;
  const auto [room, start] = *fit;
  const auto range = free_.find(start);
  const std::size_t offset = start + range->second - room;
  return allocate_at(offset, bytes) ? std::optional(offset) : std::nullopt;
}

bool OffsetAllocator::allocate_at(std::size_t offset, std::size_t bytes) {
  const auto after = free_.upper_bound(offset);
  if (bytes == 0 || (offset | bytes) % quantum_ != 0 || after == free_.begin()) return false;
  const auto [start, size] = *std::prev(after);
  if (bytes > size || offset - start > size - bytes) return false;
  erase_free(std::prev(after));
  insert_free(start, offset - start);
  insert_free(offset + bytes, start + size - offset - bytes);
  allocated_[offset] = bytes;
  return true;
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

const OffsetAllocator::Index& OffsetAllocator::index_for(std::size_t alignment) {
  if (const auto known = indexes_.find(alignment); known != indexes_.end()) return known->second;
  Index index;
  for (const auto& [offset, bytes] : free_) {
    if (const std::size_t room = aligned_room(offset, bytes, alignment))
      index.emplace(room, offset);
  }
  return indexes_[alignment] = std::move(index);
}

void OffsetAllocator::insert_free(std::size_t offset, std::size_t bytes) {
  if (bytes == 0) return;
  free_[offset] = bytes;
  for (auto& [alignment, index] : indexes_) {
    if (const std::size_t room = aligned_room(offset, bytes, alignment))
      index.emplace(room, offset);
  }
}

OffsetAllocator::Ranges::iterator OffsetAllocator::erase_free(Ranges::iterator range) {
  const auto [offset, bytes] = *range;
  for (auto& [alignment, index] : indexes_) {
    if (const std::size_t room = aligned_room(offset, bytes, alignment))
      index.erase({room, offset});
  }
  return free_.erase(range);
}

}  // namespace warpshmem
