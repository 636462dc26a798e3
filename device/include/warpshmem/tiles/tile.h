// A tile of a matrix with its types erased, and how the tensors of a call become one.
#pragma once

#include "../collectives/call.h"

namespace warpshmem {

/// Rows that are contiguous at both ends of a copy, and a pitch of bytes apart.
struct Tile {
  static constexpr int64_t kMostBytes = 0x7fffffff;

  char* to;
  const char* from;
  ptrdiff_t to_pitch;
  ptrdiff_t from_pitch;
  uint32_t rows;
  uint32_t row_bytes;

  [[nodiscard]] WARPSHMEM_INLINE bool is_empty() const { return rows == 0 || row_bytes == 0; }
  [[nodiscard]] WARPSHMEM_INLINE uint32_t bytes() const { return rows * row_bytes; }

  /// Up to `count` rows from `first` on.
  [[nodiscard]] WARPSHMEM_INLINE Tile some_rows(uint32_t first, uint32_t count) const {
    first = smaller(first, rows);
    return {to + first * to_pitch,
            from + first * from_pitch,
            to_pitch,
            from_pitch,
            smaller(count, rows - first),
            row_bytes};
  }
  /// Up to `count` bytes of each row, from `first` on.
  [[nodiscard]] WARPSHMEM_INLINE Tile some_columns(uint32_t first, uint32_t count) const {
    first = smaller(first, row_bytes);
    return {to + first, from + first, to_pitch,
            from_pitch, rows,         smaller(count, row_bytes - first)};
  }

  /// One of `parts` nearly equal parts. Few long rows are cut at multiples of a cache line.
  [[nodiscard]] WARPSHMEM_INLINE Tile part(unsigned index, unsigned parts) const {
    constexpr uint32_t kLine = 128;
    const bool cuts_rows = rows < 8 * parts && row_bytes >= kLine * parts;
    const uint32_t each = ((cuts_rows ? (row_bytes - 1) / kLine + 1 : rows) + parts - 1) / parts;
    return cuts_rows ? some_columns(index * each * kLine, each * kLine)
                     : some_rows(index * each, each);
  }

  /// The low bits of this are clear as far as they are in the address of every row.
  [[nodiscard]] WARPSHMEM_INLINE unsigned row_address_bits() const {
    const auto pitches = static_cast<size_t>(rows > 1 ? to_pitch | from_pitch : 0);
    return static_cast<unsigned>(address_bits(to) | address_bits(from) | pitches);
  }
  /// The bytes at the start of each row that are whole, aligned vectors. A tile that may span
  /// 2^31 vectors has none.
  [[nodiscard]] WARPSHMEM_INLINE uint32_t body_bytes() const {
    constexpr uint32_t kVector = sizeof(Vector);
    const auto pitches =
        static_cast<uint64_t>(larger(to_pitch, -to_pitch) | larger(from_pitch, -from_pitch));
    const bool is_compact = rows <= 1 || (pitches >> 33 == 0 && pitches * rows >> 34 == 0);
    return is_compact && row_address_bits() % kVector == 0 ? row_bytes / kVector * kVector : 0;
  }
};

/// One dimension of a call's two tensors, in elements. By default it is the second of a vector.
struct TileDimension {
  int64_t source_extent = 1;
  int64_t destination_extent = 1;
  int64_t source_stride = 0;
  int64_t destination_stride = 0;
  int64_t room = 0x7fffffffffffffff;  ///< from the tile's start to the bound of the matrix

  [[nodiscard]] WARPSHMEM_INLINE bool is_contiguous() const {
    return source_stride == 1 && destination_stride == 1;
  }
  /// Programs that divide rows among blocks give the last ones a negative extent.
  [[nodiscard]] WARPSHMEM_INLINE int64_t given() const { return larger<int64_t>(source_extent, 0); }
  [[nodiscard]] WARPSHMEM_INLINE int64_t taken() const {
    return larger<int64_t>(destination_extent, 0);
  }
  [[nodiscard]] WARPSHMEM_INLINE int64_t clipped() const {
    return smaller(given(), larger<int64_t>(room, 0));
  }
};

/// What a tile call says of its data.
class TileArguments {
 public:
  WARPSHMEM_INLINE TileArguments(void* destination, const void* source, unsigned width,
                                 TileDimension first, TileDimension second, uint64_t flag)
      : destination_(destination), source_(source), width_(width), flag_(flag) {
    const bool is_along_first =
        first.is_contiguous() && (!second.is_contiguous() || first.taken() >= second.taken());
    along_ = is_along_first ? first : second;
    across_ = is_along_first ? second : first;
  }

  /// Whether the destination is a grid of `tiles` tiles like the source.
  [[nodiscard]] WARPSHMEM_INLINE bool is_valid(unsigned tiles = 1) const {
    if (destination_ == nullptr || source_ == nullptr || flag_ != 0 || !along_.is_contiguous()) {
      return false;
    }
    if (tiles == 1) return along_.given() == along_.taken() && across_.given() == across_.taken();
    if (along_.given() == 0 || across_.given() == 0) {
      return along_.taken() == 0 || across_.taken() == 0;
    }
    const unsigned in_row = tiles_in_row();
    return in_row != 0 && tiles % in_row == 0 && along_.taken() == in_row * along_.given() &&
           across_.taken() == tiles / in_row * across_.given();
  }

  [[nodiscard]] WARPSHMEM_INLINE bool is_too_large() const {
    const int64_t most = Tile::kMostBytes / width_;
    return smaller(along_.clipped(), most + 1) * smaller(across_.clipped(), most + 1) > most;
  }

  /// The clipped source, on its way to the tile `place` of that grid. The arguments are valid.
  [[nodiscard]] WARPSHMEM_INLINE Tile tile(unsigned place = 0) const {
    Tile tile = {
        static_cast<char*>(destination_),         static_cast<const char*>(source_),
        across_.destination_stride * width_,      across_.source_stride * width_,
        static_cast<uint32_t>(across_.clipped()), static_cast<uint32_t>(along_.clipped()) * width_};
    if (tile.is_empty()) tile.rows = tile.row_bytes = 0;
    if (place != 0 && !tile.is_empty()) {
      const unsigned in_row = tiles_in_row();
      tile.to += place % in_row * along_.given() * width_ +
                 place / in_row * across_.given() * tile.to_pitch;
    }
    // Rows that touch become one, which a network carries in one request.
    if (tile.to_pitch == tile.row_bytes && tile.from_pitch == tile.row_bytes) {
      tile.row_bytes = tile.bytes();
      tile.rows = 1;
    }
    return tile;
  }

 private:
  [[nodiscard]] WARPSHMEM_INLINE unsigned tiles_in_row() const {
    return static_cast<unsigned>(along_.taken() / along_.given());
  }

  void* destination_;
  const void* source_;
  unsigned width_;
  uint64_t flag_;
  TileDimension along_;  ///< the dimension of a row
  TileDimension across_;
};

}  // namespace warpshmem
