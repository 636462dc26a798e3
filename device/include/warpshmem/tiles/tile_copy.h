// Puts and gets of a tile, by any route. None of these synchronises the group.
#pragma once

#include "../copy/copy.h"
#include "tile_walk.h"

namespace warpshmem {

/// A walk holds steps in registers that are constants to a contiguous copy. A block's arguments are
/// uniform, which leaves it the most room.
template <class Group>
constexpr unsigned kTileLoads =
    smaller(kLoadsInFlight<Group>, kFullDepth - (WARPSHMEM_SPARES_REGISTERS ? 2 : 0));
#ifdef __CUDA_ARCH__
template <>
inline constexpr unsigned kTileLoads<Block> = kFullDepth - 2 * kLoadsGivenUp;
#endif

template <class Word, unsigned Depth, class Load, class Store>
WARPSHMEM_INLINE void copy_tile_words(GroupPlace group, const Tile& tile, unsigned width,
                                      Load load_word, Store store_word) {
  if (tile.is_empty()) return;
  TileWalk<Depth, sizeof(Word) == sizeof(Vector)> walk(group, tile, width);
  auto from = walk.cursor(tile.from, tile.from_pitch);
  auto to = walk.cursor(tile.to, tile.to_pitch);
  walk.for_each_batch([&] {
    Word words[Depth] = {};
    from = walk.follow(from, [&](unsigned k, const char* at) { words[k] = load_word(at); });
    to = walk.follow(to, [&](unsigned k, char* at) { store_word(at, words[k]); });
  });
}

/// Loads through `Source`, which is PlainAccess or PeerAccess, and reads no byte between the rows.
template <class Source, class Group>
WARPSHMEM_INLINE void copy_tile(const Group& group, const Tile& tile) {
  // The edge comes first, so that it keeps no registers while the body runs.
  const Tile edge = tile.some_columns(tile.body_bytes(), tile.row_bytes);
  const unsigned width = widest_word(nullptr, nullptr, edge.row_address_bits() | edge.row_bytes, 8);
  copy_tile_words<uint64_t, smaller(kTileLoads<Group>, kShortCopyWords)>(
      group, edge, width, [&](const char* from) { return Source::load(from, width); },
      [&](char* to, uint64_t bits) { PlainAccess::store(to, bits, width); });
  copy_tile_words<Vector, kTileLoads<Group>>(
      group, tile.some_columns(0, tile.body_bytes()), sizeof(Vector),
      [](const char* from) { return Source::load(from); },
      [](char* to, Vector vector) { PlainAccess::store(to, vector); });
}

/// Like a put or a get with Completion::at_quiet. A network carries each row as one.
template <bool Puts, class Group, class Routes>
WARPSHMEM_INLINE void move_tile(const Group& group, const Routes& routes, Tile tile, int pe) {
  if (ptrdiff_t distance = 0; routes.find_mapping(pe, distance)) {
    if constexpr (Puts) {
      tile.to += distance;
      return copy_tile<PlainAccess>(group, tile);
    } else {
      tile.from += distance;
      return copy_tile<PeerAccess>(group, tile);
    }
  }
  for_each_row(group, tile, [&](ptrdiff_t row, GroupPlace threads) {
    const auto link = routes.here().data({pe});
    char* const to = tile.to + row * tile.to_pitch;
    const char* const from = tile.from + row * tile.from_pitch;
    if constexpr (Puts) {
      link.put_by_network(threads, to, from, tile.row_bytes, Completion::at_quiet);
    } else {
      link.get_by_network(threads, to, from, tile.row_bytes, Completion::at_quiet);
    }
  });
}

}  // namespace warpshmem
