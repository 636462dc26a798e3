// Plays a scenario with a kernel's templates, on a group of CPU threads.
#pragma once

#include <gtest/gtest.h>

#include "tests/tiles/scenario.h"
#include "warpshmem/api/tile_caller.h"

namespace warpshmem::testing {

template <class Base>
int make_tile_call(const Base& caller, int team, const TileCall& call,
                   const TileArguments& arguments) {
  const TileCaller<Base> tiles(caller);
  const auto reduce = [&](TileDelivery delivery) {
    const auto by = [&]<class Float>(Float /*element*/) {
      return tiles.template reduce<FloatReducer<Float>>(team, arguments, call.reduction, delivery,
                                                        call.peer);
    };
    if (call.reduction.type == ElementType::f32) return by(0.0F);
    return call.reduction.type == ElementType::f16 ? by(Half{}) : by(Bfloat16{});
  };
  if (call.op == TileOp::allreduce) return reduce(TileDelivery::each_pulls);
  if (call.op == TileOp::rooted) return reduce(TileDelivery::root_pulls);
  if (call.op == TileOp::two_shot) return reduce(TileDelivery::root_pushes);
  if (call.op >= TileOp::allgather)
    return tiles.push(team, arguments, call.op == TileOp::allgather);
  const TeamState& members = team_state(caller.routes().state(), team);
  const int pe = members.pe_of(members.shape, call.peer);
  const bool blocks = call.op == TileOp::peer_put || call.op == TileOp::peer_get;
  const Completion completion = blocks ? Completion::blocking : Completion::at_quiet;
  return call.op <= TileOp::peer_put ? tiles.put(arguments, pe, completion)
                                     : tiles.get(arguments, pe, completion);
}

/// It synchronises no more than the API asks for, and looks at the memory as soon as it may. Both
/// buffers have TileScenario::kMostBytes.
template <class Base>
void play_tiles(const Base& caller, int team, const TileScenario& scenario, char* symmetric,
                char* ordinary) {
  const int rank = caller.team_rank(team);
  const TileCall& call = scenario.call(rank);
  const std::size_t bytes = scenario.part_bytes();
  const bool is_last_thread = caller.group().rank() == caller.group().size() - 1;
  const auto sync = [&] {
    caller.collective(CollectiveOf<CallKind::sync>{{CallKind::sync, team}});
  };
  const auto at = [&](std::size_t place) {
    return place < bytes ? symmetric + place : ordinary + (place - bytes);
  };
  if (is_last_thread) {
    std::copy_n(scenario.before(rank).data(), bytes, symmetric);
    std::copy_n(scenario.before(rank).data() + bytes, bytes, ordinary);
  }
  if (call.op < TileOp::allreduce) sync();
  if (call.is_made) {
    const TileArguments arguments = {at(call.to), at(call.from), call.width(),
                                     call.first,  call.second,   0};
    EXPECT_EQ(make_tile_call(caller, team, call, arguments), 0);
  }
  if (call.op == TileOp::put || call.op == TileOp::get) caller.group_quiet();
  if (call.op <= TileOp::peer_put) sync();
  if (call.op == TileOp::allgather || call.op == TileOp::broadcast || call.op == TileOp::two_shot) {
    EXPECT_EQ(TileCaller<Base>(caller).template wait<true>(team, 0), 0);
  }
  if (is_last_thread) {
    EXPECT_EQ(scenario.fault_in(rank, symmetric, ordinary), "");
  }
  if (call.op == TileOp::get || call.op == TileOp::peer_get) sync();
}

}  // namespace warpshmem::testing
