#include "arena.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <ranges>
#include <vector>

#include "library.h"

namespace warpshmem::pytorch::arena {
namespace {

std::size_t padded(std::size_t bytes) {
  return (std::max<std::size_t>(bytes, 1) + kAlignment - 1) / kAlignment * kAlignment;
}

class Segment {
 public:
  Segment(char* start, std::size_t bytes) : start_(start), bytes_(bytes), free_{{start, bytes}} {
    call([&] { hold_.reset(warpshmem_hold_heap()); });
  }

  [[nodiscard]] char* start() const { return start_; }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }
  [[nodiscard]] bool holds(const void* address) const {
    return address >= start_ && address < start_ + bytes_;
  }

  /// Null if no range is long enough.
  char* take(std::size_t bytes, End end) {
    auto found = free_.end();
    for (auto range = free_.begin(); range != free_.end(); ++range) {
      if (range->second >= bytes && (end == End::high || found == free_.end())) found = range;
    }
    if (found == free_.end()) return nullptr;
    const auto [start, length] = *found;
    free_.erase(found);
    if (length > bytes) free_[end == End::low ? start + bytes : start] = length - bytes;
    return end == End::low ? start : start + length - bytes;
  }

  void give_back(char* address, std::size_t bytes) {
    const auto range = free_.emplace(address, bytes).first;
    join_with_next(range);
    if (range != free_.begin()) join_with_next(std::prev(range));
  }

 private:
  using Ranges = std::map<char*, std::size_t>;

  void join_with_next(Ranges::iterator range) {
    const auto next = std::next(range);
    if (next == free_.end() || range->first + range->second != next->first) return;
    range->second += next->second;
    free_.erase(next);
  }

  char* start_;
  std::size_t bytes_;
  Ranges free_;
  std::unique_ptr<warpshmem_heap_hold, void (*)(warpshmem_heap_hold*)> hold_{
      nullptr, warpshmem_release_heap};
};

struct Freed {
  std::weak_ptr<Segment> segment;
  Block block;
};

struct Arena {
  std::mutex mutex;
  std::vector<std::shared_ptr<Segment>> segments;
  std::vector<Freed> freed;
};

/// Never destroyed, since tensors may die after static objects.
Arena& the_arena() {
  static auto* const arena = new Arena;
  return *arena;
}

std::shared_ptr<Block> try_to_allocate(std::size_t bytes, End end) {
  Arena& arena = the_arena();
  const std::lock_guard lock(arena.mutex);
  for (const std::shared_ptr<Segment>& segment : arena.segments) {
    char* const address = bytes > segment->bytes() ? nullptr : segment->take(padded(bytes), end);
    if (address == nullptr) continue;
    return {new Block{address, bytes}, [segment](const Block* block) {
              const std::unique_ptr<const Block> owned(block);
              const std::lock_guard freeing(the_arena().mutex);
              the_arena().freed.push_back({segment, *block});
            }};
  }
  return nullptr;
}

void reclaim() {
  Arena& arena = the_arena();
  std::unique_lock lock(arena.mutex);
  const std::size_t count = arena.freed.size();
  if (count == 0) return;
  lock.unlock();
  call([] { warpshmem_wait_for_device(); });
  lock.lock();
  // Blocks that were freed during the wait may be in use by later work.
  for (const auto& [owner, block] : arena.freed | std::views::take(count)) {
    if (const auto segment = owner.lock()) segment->give_back(block.address, padded(block.bytes));
  }
  arena.freed.erase(arena.freed.begin(), arena.freed.begin() + static_cast<std::ptrdiff_t>(count));
}

}  // namespace

void add_segment(std::uintptr_t address, std::size_t bytes) {
  const std::uintptr_t start = padded(address);
  const std::uintptr_t end = (address + bytes) / kAlignment * kAlignment;
  auto segment = std::make_shared<Segment>(reinterpret_cast<char*>(start), end - start);
  const std::lock_guard lock(the_arena().mutex);
  the_arena().segments.push_back(std::move(segment));
}

void close() {
  const std::lock_guard lock(the_arena().mutex);
  the_arena().segments.clear();
}

std::shared_ptr<Block> allocate(std::size_t bytes, End end) {
  static std::mutex one_at_a_time;
  const std::lock_guard allocating(one_at_a_time);
  if (auto block = try_to_allocate(bytes, end)) return block;
  reclaim();
  if (auto block = try_to_allocate(bytes, end)) return block;
  std::size_t reserved = 0;
  const std::lock_guard lock(the_arena().mutex);
  for (const auto& segment : the_arena().segments) reserved += segment->bytes();
  TORCH_CHECK_WITH(OutOfMemoryError, false, "warpshmem has no room for ", bytes, " bytes in the ",
                   reserved, " bytes of symmetric memory that are reserved for PyTorch; call ",
                   "warpshmem.torch.reserve(nbytes) on all ranks, after init_process_group");
}

char* origin_of(const void* address) {
  const std::lock_guard lock(the_arena().mutex);
  const auto& segments = the_arena().segments;
  const bool is_held =
      std::ranges::any_of(segments, [&](const auto& segment) { return segment->holds(address); });
  return is_held ? segments.front()->start() : nullptr;
}

}  // namespace warpshmem::pytorch::arena
