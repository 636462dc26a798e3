// The tile calls, as a group of threads performs them. Each gives 0 or an NVSHMEMX_ERROR_* code.
#pragma once

#include "../tiles/direct_reduction.h"
#include "../tiles/staged_reduction.h"
#include "caller.h"

namespace warpshmem {

/// `Base` is a Caller or a CheckedCaller.
template <class Base>
class TileCaller {
 public:
  explicit WARPSHMEM_INLINE TileCaller(const Base& caller) : caller_(caller) {}

  /// A blocking one is complete when it returns, as one by P2P always is.
  WARPSHMEM_INLINE int put(const TileArguments& arguments, int pe, Completion completion) const {
    if (!arguments.is_valid()) return NVSHMEMX_ERROR_INVALID_VALUE;
    const Tile tile = tile_of(arguments);
    check(tile, tile.to, tile.to_pitch, pe);
    caller_.group().sync();
    move_tile<true>(caller_.group(), caller_.routes(), tile, pe);
    return finish(pe, completion);
  }

  WARPSHMEM_INLINE int get(const TileArguments& arguments, int pe, Completion completion) const {
    if (!arguments.is_valid()) return NVSHMEMX_ERROR_INVALID_VALUE;
    const Tile tile = tile_of(arguments);
    check(tile, tile.from, tile.from_pitch, pe);
    caller_.group().sync();
    move_tile<false>(caller_.group(), caller_.routes(), tile, pe);
    return finish(pe, completion);
  }

  /// Puts the source to every member. If it `gathers`, it goes to the caller's place in the grid.
  WARPSHMEM_INLINE int push(int team, const TileArguments& arguments, bool gathers) const {
    const int members = caller_.team_size(team);
    if (members < 0 || !arguments.is_valid(gathers ? static_cast<unsigned>(members) : 1)) {
      return NVSHMEMX_ERROR_INVALID_VALUE;
    }
    const Tile tile =
        tile_of(arguments, gathers ? static_cast<unsigned>(caller_.team_rank(team)) : 0);
    if (!tile.is_empty() && !caller_.routes().state().is_symmetric(tile.to)) {
      caller_.routes().raise(DeviceError::not_symmetric, 0);
    }
    check(tile, tile.to, tile.to_pitch, caller_.my_pe());
    // A source that is its own destination stays as it is.
    const int targets =
        members - (tile.to == tile.from && tile.to_pitch == tile.from_pitch ? 1 : 0);
    caller_.group().sync();
    WARPSHMEM_NO_UNROLL
    for (int place = targets; place > 0; --place) {  // downwards, which takes one register
      const TeamMember member = member_of(team);
      move_tile<true>(FewLoads<Group>{caller_.group()}, caller_.routes(), tile,
                      member.pe(member.rank_after(static_cast<unsigned>(place))));
    }
    caller_.group().sync();
    return NVSHMEMX_SUCCESS;
  }

  template <class Reducer>
  WARPSHMEM_INLINE int reduce(int team, const TileArguments& arguments, Reduction reduction,
                              TileDelivery delivery, int root) const {
    if (delivery == TileDelivery::each_pulls) root = 0;
    if (caller_.team_size(team) < 0 || root < 0 || !arguments.is_valid()) {
      return NVSHMEMX_ERROR_INVALID_VALUE;
    }
    const TileReduction call = {tile_of(arguments), reduction, delivery,
                                static_cast<unsigned>(root)};
    if (delivery == TileDelivery::each_pulls || root == caller_.team_rank(team)) {
      check(call.tile, call.tile.from, call.tile.from_pitch, caller_.my_pe());
    }
    const TeamMember member = member_of(team);
    if (member.shape.is_flat) {
      reduce_tile_directly<Reducer>(member, call);
    } else if (member.size() <= TileStaging::kMostMembers) {
      StagedTileReduction<Reducer, TeamMember>(member).run(call);
    } else {
      caller_.routes().raise(DeviceError::tile_limit, 0);
    }
    return NVSHMEMX_SUCCESS;
  }

  /// A pull is over when its call returns, so many groups may wait for it at once.
  template <bool IsForPushes>
  [[nodiscard]] WARPSHMEM_INLINE int wait(int team, uint64_t flag) const {
    if (caller_.team_size(team) < 0 || flag != 0) return NVSHMEMX_ERROR_INVALID_VALUE;
    if constexpr (IsForPushes) {
      return caller_.collective(CollectiveOf<CallKind::barrier>{{CallKind::barrier, team}});
    } else {
      caller_.group().sync();
      return NVSHMEMX_SUCCESS;
    }
  }

 private:
  using Group = typename Base::GroupType;
  using TeamMember = Member<Group, typename Base::RoutesType>;

  [[nodiscard]] WARPSHMEM_INLINE TeamMember member_of(int team) const {
    return {caller_.group(), caller_.routes(), team_state(caller_.routes().here().state(), team)};
  }

  /// Programs seldom look at the code, so what only we cannot do ends the job.
  [[nodiscard]] WARPSHMEM_INLINE Tile tile_of(const TileArguments& arguments,
                                              unsigned place = 0) const {
    if (arguments.is_too_large()) caller_.routes().raise(DeviceError::tile_limit, 0);
    Tile tile = arguments.tile(place);
    // In a program's loop, what follows from these would otherwise take registers throughout.
    const int zero = zero_here();
    tile.to += zero;
    tile.from += zero;
    tile.to_pitch += zero;
    tile.from_pitch += zero;
    tile.rows += static_cast<unsigned>(zero);
    tile.row_bytes += static_cast<unsigned>(zero);
    return tile;
  }

  WARPSHMEM_INLINE void check(const Tile& tile, const char* symmetric, ptrdiff_t pitch,
                              int pe) const {
    if (tile.is_empty()) return;
    const ptrdiff_t reach = (tile.rows - 1) * pitch;
    caller_.check_range(symmetric + smaller<ptrdiff_t>(reach, 0),
                        static_cast<size_t>(larger(reach, -reach)) + tile.row_bytes, {pe});
  }

  [[nodiscard]] WARPSHMEM_INLINE int finish(int pe, Completion completion) const {
    ptrdiff_t distance = 0;
    if (completion == Completion::blocking && !caller_.routes().here().find_mapping(pe, distance)) {
      caller_.group_quiet();
    } else {
      caller_.group().sync();
    }
    return NVSHMEMX_SUCCESS;
  }

  const Base& caller_;
};

}  // namespace warpshmem
