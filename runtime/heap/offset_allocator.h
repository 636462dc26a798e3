// Hands out ranges of offsets. Its books are kept outside the memory, which may be a GPU's, and it
// is deterministic: PEs that make the same calls get the same offsets.
#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <set>
#include <utility>

namespace warpshmem {

class OffsetAllocator {
 public:
  /// Every range is a multiple of `quantum`, a power of two, and so aligned to it.
  explicit OffsetAllocator(std::size_t quantum) : quantum_(quantum) {}

  /// Adds space, in whole quanta. It joins free space that it touches.
  void add(std::size_t offset, std::size_t bytes);

  /// Takes the smallest free range that fits. `alignment` is a power of two.
  [[nodiscard]] std::optional<std::size_t> allocate(std::size_t bytes, std::size_t alignment);

  /// `offset` must be allocated.
  void free(std::size_t offset);

  /// The size of the allocation that starts at `offset`, if one does.
  [[nodiscard]] std::optional<std::size_t> size_at(std::size_t offset) const;

  /// Where the free range that ends at `end` starts; `end` if there is none.
  [[nodiscard]] std::size_t free_until(std::size_t end) const;

 private:
  using Ranges = std::map<std::size_t, std::size_t>;  // offset to size

  void insert_free(std::size_t offset, std::size_t bytes);
  Ranges::iterator erase_free(Ranges::iterator range);

  std::size_t quantum_;
  Ranges allocated_;
  Ranges free_;
  std::set<std::pair<std::size_t, std::size_t>> free_by_size_;
};

}  // namespace warpshmem
