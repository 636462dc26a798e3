// Tiles on made-up machines, whose network delays and reorders what it may.
#include <gmock/gmock.h>

#include "runtime/base/text.h"
#include "tests/protocol/layouts.h"
#include "tests/tiles/player.h"

namespace warpshmem::testing {
namespace {

struct TileLink : Link {
  void put_by_network(GroupPlace threads, void* to, const void* from, std::size_t bytes,
                      Completion completion) const {
    put({threads.rank(), threads.size()}, to, from, bytes, completion);
  }
  void get_by_network(GroupPlace threads, void* to, const void* from, std::size_t bytes,
                      Completion completion) const {
    get({threads.rank(), threads.size()}, to, from, bytes, completion);
  }
  void move_between_heaps(bool puts, void* to, const void* from, std::size_t bytes) const {
    puts ? put({}, to, from, bytes, Completion::at_quiet)
         : get({}, to, from, bytes, Completion::at_quiet);
  }
};

// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): routers are template arguments
struct TileRouter : TestRouter {
  [[nodiscard]] TileRouter here() const { return *this; }
  [[nodiscard]] TileLink data(Target target) const { return {TestRouter::data(target)}; }
  [[nodiscard]] TileLink unmapped(Target target) const { return data(target); }
};
// NOLINTEND(bugprone-derived-method-shadowing-base-method)

using BlockCaller = Caller<ProgramBlock, TileRouter>;

BlockCaller caller_of(const Pe& pe) { return {{pe.group}, {pe.routes}}; }

int sum_tile(const Pe& pe, const TileArguments& arguments, TileDelivery delivery, int root,
             ReduceOp op = ReduceOp::sum) {
  const BlockCaller caller = caller_of(pe);
  return TileCaller(caller).reduce<FloatReducer<float>>(kTeam, arguments, {op, ElementType::f32},
                                                        delivery, root);
}

void play_all(const Layout& layout, unsigned rounds, unsigned large_rounds = 0) {
  Machine machine(layout, std::getenv("PROTOCOL_TEST_WITHOUT_RELEASE") == nullptr
                              ? Release::kept
                              : Release::removed);
  const auto scenarios =
      tile_scenarios(static_cast<unsigned>(machine.members().size()), rounds, large_rounds);
  std::vector<Image> ordinary(machine.members().size(), Image(TileScenario::kMostBytes));
  machine.run([&](const Pe& pe) {
    for (const TileScenario& scenario : scenarios) {
      play_tiles(caller_of(pe), kTeam, scenario, pe.data, ordinary[pe.rank].data());
    }
  });
}

TEST(Tiles, MatchSerialCodeInAFlatTeam) { play_all({"Flat", {0, 0, 0, 0}, {1, 3}, {3, 0, 2}}, 8); }

TEST(Tiles, MatchSerialCodeAcrossANetwork) { play_all({"TwoNodes", {0, 0, 1}, {2, 1}}, 4); }

/// Labelled `full`.
TEST(Tiles, DISABLED_MatchSerialCodeOnEveryMachine) {
  for (const Layout& layout : every_layout()) {
    SCOPED_TRACE(layout.name);
    play_all(layout, layout.nodes.size() > 8 ? 12 : 40, 2);
  }
}

TEST(Tiles, AreCopiedOnceByGroupsOfEverySize) {
  Random random(3);
  for (const unsigned threads : {1, 5, 32, 100, 128, 1024}) {
    for (const auto& [rows, row_bytes] : {std::pair{1U, 40'000U},
                                          {3U, 16'400U},
                                          {700U, 16U},
                                          {130U, 272U},
                                          {9U, 1002U},
                                          {41U, 7U}}) {
      const std::ptrdiff_t pitch = row_bytes + (row_bytes % 2 == 0 ? 32 - row_bytes % 16 : 2);
      const Image from = noise(random, rows * pitch);
      Image to = noise(random, 2 * from.size());
      Image expected = to;
      for (unsigned row = 0; row < rows; ++row) {
        std::copy_n(&from[row * pitch], row_bytes, &expected[2 * pitch * row]);
      }
      for (unsigned rank = 0; rank < threads; ++rank) {
        copy_tile<PlainAccess>(ThreadGroup(rank, threads),
                               {to.data(), from.data(), 2 * pitch, pitch, rows, row_bytes});
      }
      ASSERT_EQ(first_difference(expected, to.data()), kSame) << threads << " " << row_bytes;
    }
  }
}

TEST(Tiles, HaveRowsAnyDistanceApart) {
  for (const int shift : {31, 32, 33, 36}) {
    for (const std::ptrdiff_t pitch : {std::ptrdiff_t{1} << shift, -(std::ptrdiff_t{1} << shift)}) {
      char* const start = reinterpret_cast<char*>(std::uintptr_t{1} << 44);
      const Tile tile = {start, start, pitch, 32, 3, 32};
      if (tile.body_bytes() == 0) {
        EXPECT_GE(shift, 33);
        continue;
      }
      std::vector<char*> visited;
      TileWalk<8, true> walk({1, 3}, tile, sizeof(Vector));
      const auto cursor = walk.cursor(tile.to, pitch);
      walk.for_each_batch(
          [&] { walk.follow(cursor, [&](unsigned /*k*/, char* at) { visited.push_back(at); }); });
      EXPECT_TRUE(visited == (std::vector{start + 16, start + 2 * pitch})) << pitch;
    }
  }
}

TEST(Tiles, WithBadArgumentsGiveACodeAndMoveNothing) {
  Machine machine({"OnePe", {0}});
  machine.run([](const Pe& pe) {
    const BlockCaller caller = caller_of(pe);
    const TileCaller tiles(caller);
    char* const to = pe.data + 4096;
    std::fill_n(pe.data, 4096, 1);
    const TileDimension rows = {4, 4, 8, 8};
    const TileDimension columns = {8, 8, 1, 1};
    const TileArguments good = {to, pe.data, 4, rows, columns, 0};
    for (const TileArguments& bad : {TileArguments{nullptr, pe.data, 4, rows, columns, 0},
                                     {to, nullptr, 4, rows, columns, 0},
                                     {to, pe.data, 4, rows, columns, 1},
                                     {to, pe.data, 4, {4, 4, 1, 8}, {8, 8, 4, 1}, 0},
                                     {to, pe.data, 4, {4, 5, 8, 8}, columns, 0}}) {
      EXPECT_EQ(tiles.put(bad, 0, Completion::blocking), 1);
      EXPECT_EQ(tiles.get(bad, 0, Completion::blocking), 1);
      EXPECT_EQ(tiles.push(kTeam, bad, true), 1);
      EXPECT_EQ(sum_tile(pe, bad, TileDelivery::each_pulls, 0), 1);
    }
    EXPECT_EQ(sum_tile(pe, good, TileDelivery::root_pushes, -1), 1);
    EXPECT_EQ(sum_tile(pe, good, TileDelivery::root_pulls, -1), 1);
    EXPECT_EQ(sum_tile(pe, good, TileDelivery::root_pulls, 1), 0);
    EXPECT_EQ(tiles.push(NVSHMEM_TEAM_INVALID, good, false), 1);
    EXPECT_EQ(tiles.wait<false>(NVSHMEM_TEAM_INVALID, 0), 1);
    EXPECT_EQ(tiles.wait<true>(kTeam, 1), 1);
    EXPECT_EQ(std::count(to, to + 4096, 0), 4096);
    // The grid of an allgather is made of whole tiles.
    EXPECT_TRUE(TileArguments(to, to, 4, {4, 8, 8, 8}, {8, 16, 1, 1}, 0).is_valid(4));
    EXPECT_FALSE(TileArguments(to, to, 4, {6, 16, 8, 8}, {8, 12, 1, 1}, 0).is_valid(4));
    EXPECT_FALSE(TileArguments(to, to, 4, {4, 2, 8, 8}, {8, 64, 1, 1}, 0).is_valid(4));
  });
}

TEST(Tiles, ThatNoCodeCouldMendEndTheJob) {
  const auto report_of = [](const Layout& layout, const std::function<void(const Pe&)>& program) {
    return Machine(layout).run_to_error(program).value_or("none");
  };
  const auto error = [](DeviceError which) { return concat("device error ", int(which), ", 0"); };
  for (const Layout& layout : {Layout{"Pair", {0, 0}}, Layout{"TwoNodes", {0, 1}}}) {
    const TileDimension line = {8, 8, 1, 1};
    EXPECT_THAT(report_of(layout,
                          [&](const Pe& pe) {
                            sum_tile(pe, {pe.data, pe.data, 4, line, {}, 0},
                                     TileDelivery::each_pulls, 0,
                                     pe.rank == 0 ? ReduceOp::sum : ReduceOp::least);
                          }),
                ::testing::HasSubstr("an allreduce (min) of a tile of float32"));
    const float outside[8] = {};
    EXPECT_EQ(report_of(layout,
                        [&](const Pe& pe) {
                          sum_tile(pe, {pe.data, outside, 4, line, {}, 0}, TileDelivery::each_pulls,
                                   0);
                        }),
              error(DeviceError::not_symmetric));
    EXPECT_EQ(report_of(layout,
                        [&](const Pe& pe) {
                          sum_tile(pe, {pe.data, pe.data, 4, line, {1 << 26, 1 << 26, 8, 8}, 0},
                                   TileDelivery::each_pulls, 0);
                        }),
              error(DeviceError::tile_limit));
  }
}

TEST(Tiles, ShareTheWorkOfAReductionWhenTheCallsAreAlike) {
  constexpr std::int64_t kRows = 64;
  Machine machine({"FourNodes", equal_nodes(4, 1)});
  machine.run([](const Pe& pe) {
    sum_tile(pe, {pe.data, pe.data, 4, {kRows, kRows, 64, 64}, {32, 32, 1, 1}, 0},
             TileDelivery::each_pulls, 0);
  });
  // Two meetings, and from or to each peer a digest and twice a quarter of the rows.
  EXPECT_EQ(machine.traffic_from(1).messages, 2 * 2 + 3 * (1 + 2 * kRows / 4));
}

}  // namespace
}  // namespace warpshmem::testing
