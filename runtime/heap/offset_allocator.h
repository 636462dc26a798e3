// Hands out ranges of offsets. Its bookkeeping is outside the memory, which may be a GPU's, and it
// is deterministic: PEs that make the same calls get the same offsets.
//
// The free ranges are indexed once for each alignment in use, so a call takes logarithmic time
// whatever the sizes and alignments are. Only the first use of an alignment visits them all.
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

  /// Of the free ranges that fit, takes the one with the least room from its first aligned offset
  /// on. `alignment` is a power of two.
  [[nodiscard]] std::optional<std::size_t> allocate(std::size_t bytes, std::size_t alignment);

  /// Takes exactly this range, if it is free and made of whole quanta.
  [[nodiscard]] bool allocate_at(std::size_t offset, std::size_t bytes);

  /// `offset` must be allocated.
  void free(std::size_t offset);

  /// The size of the allocation that starts at `offset`, if one does.
  [[nodiscard]] std::optional<std::size_t> size_at(std::size_t offset) const;

  /// Where the free range that ends at `end` starts; `end` if there is none.
  [[nodiscard]] std::size_t free_until(std::size_t end) const;

 private:
  using Ranges = std::map<std::size_t, std::size_t>;            // offset to size
  using Index = std::set<std::pair<std::size_t, std::size_t>>;  // a free range's room, and offset

  const Index& index_for(std::size_t alignment);
  void insert_free(std::size_t offset, std::size_t bytes);
  Ranges::iterator erase_free(Ranges::iterator range);

  std::size_t quantum_;
  Ranges allocated_;
  Ranges free_;
  std::map<std::size_t, Index> indexes_;  // by alignment
};

}  // namespace warpshmem
