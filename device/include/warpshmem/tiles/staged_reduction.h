// The reduction of a tile in a team that is not flat. Between two meetings, a member gets one piece
// of its share from every member, reduces the copies in rank order, and puts the result.
#pragma once

#include "../collectives/collectives.h"
#include "../operations/group_quiet.h"
#include "tile_copy.h"
#include "tile_reduction.h"

namespace warpshmem {

/// It lies in the inboxes of the LL protocol, which only a flat team uses. The call is kept here
/// too, so that a network's code can have the registers.
struct TileStaging {
  /// They leave each a slot of a vector.
  static constexpr unsigned kMostMembers = 8192;

  Vector digest;  ///< which peers get
  TileReduction call;
  TileShare share;
  uint32_t slot_bytes;
  alignas(256) char slots[sizeof(TeamState::first_inboxes) - 256];  ///< the members', the result's
};
static_assert(sizeof(TileStaging) == sizeof(TeamState::first_inboxes));

template <class Reducer, class Member>
class StagedTileReduction {
 public:
  explicit WARPSHMEM_INLINE StagedTileReduction(const Member& member) : member_(member) {}

  WARPSHMEM_INLINE void run(const TileReduction& call) const {
    member_.group.sync();
    if (member_.group.rank() == 0) {
      constexpr uint32_t kVector = sizeof(Vector);
      staging().digest = call.digest(member_.routes.state());
      staging().call = call;
      staging().slot_bytes =
          uint32_t{sizeof staging().slots} / kVector / (member_.size() + 1) * kVector;
    }
    // The two turns of this loop open and close, so that the meeting is inlined once.
    WARPSHMEM_NO_UNROLL
    for (bool opens = no_hoist(1U) != 0;; opens = false) {
      member_.reload_shape();
      cross_tree(member_, call.meeting(), false);
      if (!opens || member_.is_aborted()) return;
      work({call.reduction});
    }
  }

 private:
  using Few = FewLoads<typename Member::GroupType, 2>;

  /// Where a piece starts in the share. The members' digests come before the first.
  struct Place {
    static constexpr uint32_t kDigests = ~0U;

    uint32_t row;
    uint32_t column;
  };

  [[nodiscard]] WARPSHMEM_INLINE TileStaging& staging() const {
    return *reinterpret_cast<TileStaging*>(no_hoist(&member_.team)->first_inboxes);
  }
  [[nodiscard]] WARPSHMEM_INLINE unsigned members() const {
    return static_cast<unsigned>(no_hoist(&member_.team)->shape.size);
  }
  [[nodiscard]] WARPSHMEM_INLINE int pe(unsigned rank) const {
    return member_.team.pe_of(no_hoist(&member_.team)->shape, static_cast<int>(rank));
  }
  [[nodiscard]] WARPSHMEM_INLINE char* slot(unsigned index) const {
    return staging().slots + size_t{index * staging().slot_bytes};
  }

  /// As much as a slot holds. Past the last piece it is empty.
  [[nodiscard]] WARPSHMEM_INLINE Tile piece_at(Place place) const {
    const TileStaging& saved = staging();
    if (place.row == Place::kDigests) {
      return {nullptr, advance(&saved.digest, 0), 0, 0, 1, sizeof(Vector)};
    }
    const Tile& tile = saved.share.tile;
    return tile.some_rows(place.row, larger(saved.slot_bytes / larger(tile.row_bytes, 1U), 1U))
        .some_columns(place.column, saved.slot_bytes);
  }

  [[nodiscard]] WARPSHMEM_INLINE Place after(Place place) const {
    const Tile piece = piece_at(place);
    const uint32_t end = place.column + piece.row_bytes;
    return end < staging().share.tile.row_bytes ? Place{place.row, end}
                                                : Place{place.row + piece.rows, 0};
  }

  /// The quiet for each piece's gets also completes the puts of the piece before, and that for the
  /// empty one those of the last.
  WARPSHMEM_INLINE void work(const Reducer& reducer) const {
    WARPSHMEM_NO_UNROLL
    for (Place place = {no_hoist(Place::kDigests), 0};;) {
      fetch(place);
      quiet_as_group(member_.group, member_.routes);
      if (place.row == Place::kDigests) {
        choose_share();
        place = {0, 0};
        continue;
      }
      if (piece_at(place).is_empty() || member_.is_aborted()) return;
      const auto fan = fan_of(
          members(), [&](unsigned rank) -> const char* { return slot(rank); }, 1,
          [&](unsigned /*only*/) { return slot(members()); }, true);
      // What lies between the piece's end and that of its last vector is never put.
      reduce_aligned<ReduceLoads<Thread, Reducer>>(
          member_.group, fan, {0, round_up(piece_at(place).bytes(), sizeof(Vector))}, reducer);
      member_.group.sync();
      deliver(place);
      place = after(place);
    }
  }

  WARPSHMEM_INLINE void fetch(Place place) const {
    WARPSHMEM_NO_UNROLL
    for (unsigned rank = 0; rank < members(); ++rank) {
      Tile piece = piece_at(place);
      if (piece.is_empty()) return;
      piece.to = slot(rank);
      piece.to_pitch = piece.row_bytes;
      move<false>(piece, pe(rank));
    }
  }

  WARPSHMEM_INLINE void deliver(Place place) const {
    WARPSHMEM_NO_UNROLL
    for (unsigned i = 0; i < staging().share.targets; ++i) {
      Tile piece = piece_at(place);
      piece.from = slot(members());
      piece.from_pitch = piece.row_bytes;
      move<true>(piece, pe(staging().share.target(i, members())));
    }
  }

  /// A move_tile() that leaves out a network's code for memory outside the heap.
  template <bool Puts>
  WARPSHMEM_INLINE void move(Tile piece, int pe) const {
    if (ptrdiff_t distance = 0; member_.routes.find_mapping(pe, distance)) {
      piece.to += Puts ? distance : 0;
      piece.from += Puts ? 0 : distance;
      return copy_tile<PlainAccess>(Few{member_.group}, piece);
    }
    WARPSHMEM_NO_UNROLL
    for (uint32_t row = member_.group.rank(); row < piece.rows; row += member_.group.size()) {
      member_.routes.here().unmapped({pe}).move_between_heaps(Puts, piece.to + row * piece.to_pitch,
                                                              piece.from + row * piece.from_pitch,
                                                              piece.row_bytes);
    }
  }

  WARPSHMEM_INLINE void choose_share() const {
    bool differ = false;
    WARPSHMEM_NO_UNROLL
    for (unsigned rank = member_.group.rank(); rank < members(); rank += member_.group.size()) {
      differ = differ || !are_equal(PlainAccess::load(slot(rank)), staging().digest);
    }
    const bool are_alike = !member_.group.any(differ);
    member_.reload_shape();
    if (member_.group.rank() == 0) staging().share = staging().call.share_of(member_, are_alike);
    member_.group.sync();
  }

  const Member& member_;
};

}  // namespace warpshmem
