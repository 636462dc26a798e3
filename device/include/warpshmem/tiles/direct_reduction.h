// A flat team's reduction of a tile: between two exchanges, members load and store each other's
// tiles directly, as in collectives/direct.h. Terms are combined in rank order.
#pragma once

#include "../collectives/combine.h"
#include "../collectives/flags.h"
#include "tile_reduction.h"
#include "tile_walk.h"

namespace warpshmem {

/// For columns of any length and alignment.
template <class Member, class Reducer>
WARPSHMEM_INLINE void reduce_tile_edge(const Member& member, const TileShare& share,
                                       const Tile& tile, const Reducer& reducer) {
  for_each_row(member.group, tile, [&](ptrdiff_t row, GroupPlace threads) {
    const char* const from = tile.from + row * tile.from_pitch;
    char* const to = tile.to + row * tile.to_pitch;
    const auto fan = fan_of(
        member.size(), [&](unsigned rank) { return from + member.distance_to(rank); },
        share.targets,
        [&](unsigned i) { return to + member.distance_to(share.target(i, member.size())); }, true);
    for_each_vector(threads, tile.row_bytes, [&](unsigned offset) {
      combine_vector(fan, offset, vector_bytes(offset, tile.row_bytes), reducer, false);
    });
  });
}

/// For aligned vectors. It keeps as many loads in flight as reduce_aligned().
template <class Member, class Reducer>
WARPSHMEM_INLINE void reduce_tile_body(const Member& member, const TileShare& share,
                                       const Tile& tile, const Reducer& reducer) {
  constexpr unsigned kDepth = ReduceLoads<typename Member::GroupType, Reducer>::kDepth;
  if (tile.is_empty()) return;
  TileWalk<kDepth, true> walk(member.group, tile, sizeof(Vector));
  auto from = walk.cursor(tile.from, tile.from_pitch);
  auto to = walk.cursor(tile.to, tile.to_pitch);
  const auto load = [&](Vector* vectors, unsigned rank) {
    walk.follow(from.moved_by(member.distance_to(rank)),
                [&](unsigned k, const char* at) { vectors[k] = PlainAccess::load(at); });
  };
  walk.for_each_batch([&] {
    Vector batch[kDepth] = {};
    Vector terms[kDepth] = {};
    typename Reducer::Total totals[kDepth];
    load(batch, 0);
    if (member.size() > 1) load(terms, 1);
    WARPSHMEM_UNROLL
    for (unsigned k = 0; k < kDepth; ++k) totals[k] = reducer.start(batch[k]);
    // Terms are loaded one turn before they are added, as there.
    WARPSHMEM_NO_UNROLL
    for (unsigned next = 2; next <= member.size(); ++next) {
      WARPSHMEM_UNROLL
      for (unsigned k = 0; k < kDepth; ++k) reducer.add(totals[k], terms[k]);
      if (next < member.size()) load(terms, next);
    }
    WARPSHMEM_UNROLL
    for (unsigned k = 0; k < kDepth; ++k) batch[k] = reducer.finish(totals[k]);
    WARPSHMEM_NO_UNROLL
    for (unsigned i = 0; i < share.targets; ++i) {
      walk.follow(to.moved_by(member.distance_to(share.target(i, member.size()))),
                  [&](unsigned k, char* at) { PlainAccess::store(at, batch[k]); });
    }
    from = walk.skip(from);
    to = walk.skip(to);
  });
}

template <class Reducer, class Member>
WARPSHMEM_INLINE void reduce_tile_directly(const Member& member, const TileReduction& call) {
  Stripe& stripe = member.team.stripes[0];
  const Signature signature = signature_of(call.meeting(), kScope<typename Member::GroupType>);
  const FlagExchange<Member> opening(member, stripe, Turn::take(member, stripe, false));
  const StripeLock lock(member, stripe);
  const Vector digest = call.digest(member.routes.state());
  opening.raise(signature, digest, true);
  lock.verify(member);
  const bool are_alike = !member.group.any(opening.await(signature, digest));
  if (member.is_aborted()) return;

  const TileShare share = call.share_of(member, are_alike);
  const Tile& tile = share.tile;
  const Reducer reducer = {call.reduction};
  reduce_tile_edge(member, share, tile.some_columns(tile.body_bytes(), tile.row_bytes), reducer);
  reduce_tile_body(member, share, tile.some_columns(0, tile.body_bytes()), reducer);
  StripeLock::release(member, stripe);
  // The wait for a pull is local, so a pull ends only when all are done with our buffers.
  if (call.delivery != TileDelivery::root_pushes) return sync_flat(member, signature);
  member.group.sync();
}

}  // namespace warpshmem
