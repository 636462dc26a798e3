// Deals a tile's words out to a group as if its rows were joined. So every thread has a full batch
// of loads in flight whatever the shape, as in a contiguous copy, and no loop divides.
#pragma once

#include "tile.h"

namespace warpshmem {

/// Up to `Depth` words at a time. `AreVectors` for the body of a tile, whose steps fit in 32 bits
/// if they are counted in vectors. That saves the registers of two more loads.
template <unsigned Depth, bool AreVectors>
class TileWalk {
  using Step = typename UnsignedOfSize<AreVectors ? 4 : 8>::type;
  static constexpr ptrdiff_t kUnit = AreVectors ? sizeof(Vector) : 1;

 public:
  /// A thread's place in one end of the tile.
  template <class Byte>
  struct Cursor {
    Byte* address;
    Step step;
    Step wrapping_step;  ///< one that passes the end of a row

    /// The same place in a peer's heap.
    [[nodiscard]] WARPSHMEM_INLINE Cursor moved_by(ptrdiff_t distance) const {
      return {address + distance, step, wrapping_step};
    }
  };

  /// The tile is not empty, and its rows are whole words of `width` bytes.
  WARPSHMEM_INLINE TileWalk(GroupPlace group, const Tile& tile, unsigned width)
      : row_bytes_(tile.row_bytes),
        first_row_(group.rank() * width / row_bytes_),
        column_(group.rank() * width % row_bytes_),
        row_step_(group.size() * width / row_bytes_),
        column_step_(group.size() * width % row_bytes_),
        left_(static_cast<int>((tile.bytes() / width + group.size() - 1 - group.rank()) /
                               group.size())) {}

  /// Comes before the first batch.
  template <class Byte>
  [[nodiscard]] WARPSHMEM_INLINE Cursor<Byte> cursor(Byte* start, ptrdiff_t pitch) const {
    const ptrdiff_t step = row_step_ * pitch + column_step_;
    // The compiler would otherwise divide anew for each word.
    return {start + first_row_ * pitch + column_, no_hoist(static_cast<Step>(step / kUnit)),
            no_hoist(static_cast<Step>((step + pitch - row_bytes_) / kUnit))};
  }

  /// Calls `work()` for each of this thread's batches.
  template <class Work>
  WARPSHMEM_INLINE void for_each_batch(Work work) {
    WARPSHMEM_NO_UNROLL
    for (; left_ > 0; left_ -= int{Depth}) {
      wraps_ = 0;
      WARPSHMEM_UNROLL
      for (unsigned k = 0; k < Depth; ++k) {
        column_ += column_step_;
        if (column_ < row_bytes_) continue;
        column_ -= row_bytes_;
        wraps_ |= 1U << k;
      }
      work();
    }
  }

  /// Calls `visit(k, address)` for each word of the batch. Gives the cursor of the next batch.
  template <class Byte, class Visit>
  WARPSHMEM_INLINE Cursor<Byte> follow(Cursor<Byte> cursor, Visit visit) const {
    const uint32_t wraps = no_hoist(wraps_);
    WARPSHMEM_UNROLL
    for (unsigned k = 0; k < Depth; ++k) {
      if (k == 0 || static_cast<int>(k) < left_) visit(k, cursor.address);
      const Step step = (wraps >> k & 1) != 0 ? cursor.wrapping_step : cursor.step;
      const ptrdiff_t units =
          AreVectors ? ptrdiff_t{static_cast<int32_t>(step)} : static_cast<ptrdiff_t>(step);
      cursor.address = opaque(cursor.address + units * kUnit);
    }
    return cursor;
  }

  template <class Byte>
  [[nodiscard]] WARPSHMEM_INLINE Cursor<Byte> skip(Cursor<Byte> cursor) const {
    return follow(cursor, [](unsigned /*k*/, Byte* /*address*/) {});
  }

 private:
  uint32_t row_bytes_;
  uint32_t first_row_;
  uint32_t column_;
  uint32_t row_step_;
  uint32_t column_step_;
  int left_;            ///< this thread's words, from the start of the batch on
  uint32_t wraps_ = 0;  ///< a bit for each step of the batch
};

/// Calls `visit(row, threads)` for each row. Where rows are few, several threads share each.
template <class Visit>
WARPSHMEM_INLINE void for_each_row(GroupPlace group, const Tile& tile, Visit visit) {
  if (tile.is_empty()) return;
  const unsigned each = larger(group.size() / tile.rows, 1U);
  const unsigned at_once = each == 1 ? group.size() : tile.rows;
  WARPSHMEM_NO_UNROLL
  for (uint32_t row = group.rank() / each; row < tile.rows; row += at_once) {
    visit(ptrdiff_t{row}, GroupPlace(group.rank() % each, each));
  }
}

}  // namespace warpshmem
