// What the members of a team each do for the reduction of a tile.
//
// NVSHMEM lets each member pass its own tile and root, and a destination that only it can reach. So
// the members compare their calls as they meet. If they are alike, each computes one part for all,
// as in any large reduction. Otherwise each does the whole of what it has asked for.
#pragma once

#include "../collectives/member.h"
#include "tile.h"

namespace warpshmem {

enum class TileDelivery : uint8_t {
  each_pulls,   ///< every member's destination gets the result
  root_pulls,   ///< only that of a member that names itself
  root_pushes,  ///< every member's gets that of a member that names itself, by the next barrier
};

/// The count in the signature of a tile's reduction, whose members may pass different shapes.
constexpr uint64_t kCountOfTile = kNewsMask;

/// A member's work: it writes the result for `tile` to `targets` members, from `first_target` on.
struct TileShare {
  Tile tile;
  unsigned first_target;
  unsigned targets;

  [[nodiscard]] WARPSHMEM_INLINE unsigned target(unsigned i, unsigned members) const {
    return first_target + i < members ? first_target + i : first_target + i - members;
  }
};

struct TileReduction {
  Tile tile;
  Reduction reduction;
  TileDelivery delivery;
  unsigned root;  ///< 0 for each_pulls; any that is no rank means nobody

  [[nodiscard]] WARPSHMEM_INLINE Meeting meeting() const {
    return {{CallKind::reduce, 0, nullptr, nullptr, {kCountOfTile, 0}, reduction}};
  }

  /// Two flag words that are equal on members whose calls are alike.
  [[nodiscard]] WARPSHMEM_INLINE Vector digest(const DeviceState& state) const {
    uint64_t hash = 0;
    const auto add = [&](uint64_t word) { hash = (hash ^ hash >> 29 ^ word) * 0x9e3779b97f4a7c15; };
    add(address_bits(tile.from) - address_bits(state.heap));
    add(static_cast<uint64_t>(tile.to_pitch));
    add(static_cast<uint64_t>(tile.from_pitch));
    add(uint64_t{tile.rows} << 32 | tile.row_bytes);
    add(uint64_t{root} << 2 | static_cast<uint64_t>(delivery));
    const uint64_t offset = address_bits(tile.to) - address_bits(state.heap);
    return {state.is_symmetric(tile.to) ? offset : kNewsMask, hash >> (64 - kNewsBits)};
  }

  template <class Member>
  [[nodiscard]] WARPSHMEM_INLINE TileShare share_of(const Member& member, bool are_alike) const {
    const DeviceState& state = member.routes.state();
    const bool is_shared = are_alike && state.is_symmetric(tile.to);
    const bool is_rooted = delivery != TileDelivery::each_pulls;
    TileShare share = {is_shared ? tile.part(member.rank(), member.size()) : tile,
                       is_rooted ? root : member.rank(), 1};
    if (is_rooted && (is_shared ? root >= member.size() : root != member.rank())) {
      share.tile.rows = 0;
    }
    const bool pushes = delivery == TileDelivery::root_pushes;
    if (pushes || (is_shared && !is_rooted)) {
      share.first_target = member.rank_after(1);
      share.targets = member.size();
    }
    if (!share.tile.is_empty() &&
        (!state.is_symmetric(tile.from) || (pushes && !state.is_symmetric(tile.to)))) {
      member.routes.raise(DeviceError::not_symmetric, 0);
    }
    return share;
  }
};

}  // namespace warpshmem
