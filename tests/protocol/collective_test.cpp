// Collectives on made-up machines, against serial code.
#include <atomic>
#include <numeric>

#include "core/collectives/requests.h"
#include "core/monitor/stall_texts.h"
#include "tests/protocol/layouts.h"
#include "tests/protocol/scenario.h"

namespace warpshmem::testing {
namespace {

using Kind = CallKind;

bool is_library(Player player) { return player >= Player::cpu; }

/// `bytes` as elements of a random width that divides it.
Extent some_extent(Random& random, std::size_t bytes) {
  const std::size_t width = std::gcd(bytes, std::size_t{1} << random() % 4);
  return {bytes / width, width};
}

/// Each kind that the player has, at each size, in `placements` of its placements.
std::vector<Scenario> every_collective(const Machine& machine, Player player,
                                       const std::vector<std::size_t>& sizes, int placements = 6) {
  const std::size_t members = machine.members().size();
  Random random(members + sizes.front() + static_cast<std::size_t>(player));
  const int last_kind = static_cast<int>(is_library(player) ? Kind::scatter : Kind::reduce_scatter);
  const int choices = is_library(player) ? 6 : 5;
  std::vector<Scenario> scenarios;
  for (const std::size_t bytes : sizes) {
    for (int kind = static_cast<int>(Kind::broadcast); kind <= last_kind; ++kind) {
      const auto first = static_cast<int>(random() % choices);
      for (int i = 0; i < std::min(placements, choices); ++i) {
        scenarios.emplace_back(random, members, static_cast<Kind>(kind), some_extent(random, bytes),
                               static_cast<Placement>((first + i) % choices));
      }
    }
  }
  std::shuffle(scenarios.begin(), scenarios.end(), random);
  return scenarios;
}

void play(Machine& machine, Player player, const std::vector<Scenario>& scenarios) {
  machine.run([&](const Pe& pe) {
    for (const Scenario& scenario : scenarios) scenario.play(pe, player);
  });
}

void play_every_collective(Machine& machine, Player player, const std::vector<std::size_t>& sizes,
                           int placements = 6) {
  play(machine, player, every_collective(machine, player, sizes, placements));
}

/// The watchdog's view of a team, which races with the members by design.
__attribute__((no_sanitize("thread"))) void read_while_written(void* to, const void* from,
                                                               std::size_t bytes) {
  for (std::size_t i = 0; i < bytes; ++i) {
    static_cast<char*>(to)[i] = static_cast<const volatile char*>(from)[i];
  }
}

class Collectives : public ::testing::TestWithParam<Layout> {
 protected:
  [[nodiscard]] std::size_t members() const { return machine.members().size(); }

  Machine machine{GetParam()};
};

TEST_P(Collectives, DeviceCallsMatchSerialCode) {
  play_every_collective(machine, Player::program_block, {0, 1, 43, 4096, 4120}, 3);
  play_every_collective(machine, Player::program_thread, {8, 200}, 2);
}

TEST_P(Collectives, ShortHostCallsMatchSerialCode) {
  play_every_collective(machine, Player::cpu, {0, 1, 43, 2100}, 3);
  play_every_collective(machine, Player::one_block, {24}, 1);
}

TEST_P(Collectives, CallsOfSeveralPiecesAndStripesMatchSerialCode) {
  const std::size_t slice = (400 << 10) / members() + 6;
  for (const Player player :
       {Player::program_block, Player::cpu, Player::blocks, Player::one_block}) {
    play_every_collective(machine, player, {slice}, 1);
    Random random(static_cast<std::size_t>(player));
    const Placement placement = is_library(player) ? Placement::anywhere : Placement::assorted;
    play(machine, player,
         {Scenario(random, members(), Kind::reduce, {150001, 4}, placement),
          Scenario(random, members(), Kind::broadcast, {600001, 1}, placement)});
  }
}

TEST_P(Collectives, BackToBackCallsOfAllScopesBearOneSlowMember) {
  const std::vector<Scenario> scenarios =
      every_collective(machine, Player::program_block, {20, 5000}, 2);
  machine.run([&](const Pe& pe) {
    for (std::size_t i = 0; i < scenarios.size(); ++i) {
      if (static_cast<std::size_t>(pe.rank) == i / 5 * (members() - 1) / 3) dawdle();
      scenarios[i].play(pe, static_cast<Player>(i % 5));
    }
  });
}

TEST_P(Collectives, NoMemberLeavesASyncBeforeAllHaveEnteredInWhateverScope) {
  std::atomic<std::size_t> entries = 0;
  machine.run([&](const Pe& pe) {
    for (std::size_t round = 1; round <= 30; ++round) {
      if (pe.is_last_thread()) {
        if (round % 3 == 0 && static_cast<std::size_t>(pe.rank) == round / 3 % members()) dawdle();
        ++entries;
      }
      const std::size_t choice = round + pe.rank;
      pe.collective({choice % 4 == 0 ? Kind::barrier : Kind::sync, kTeam},
                    static_cast<Player>(choice % 3));
      EXPECT_GE(entries, round * members());
    }
  });
}

INSTANTIATE_TEST_SUITE_P(On, Collectives, ::testing::ValuesIn(every_layout()),
                         ::testing::PrintToStringParamName());

TEST(FlatTeams, TakeEveryPlacementInEachOfAStreamsAlgorithms) {
  Machine machine({"Flat", equal_nodes(1, 3), {2, 1}, {}, {}, 4, 4 << 20});
  const auto algorithm = [&](Kind kind, std::size_t bytes) {
    const Plan plan = plan_call({kind, kTeam, nullptr, nullptr, {bytes, 1}}, machine.limits());
    return std::pair(plan.algorithm, plan.stripes > 1);
  };
  constexpr std::size_t kSmall = 1000;
  constexpr std::size_t kMedium = 20004;
  constexpr std::size_t kLarge = 180004;
  EXPECT_EQ(algorithm(Kind::reduce, kSmall), std::pair(Algorithm::one_shot, false));
  EXPECT_EQ(algorithm(Kind::reduce, kMedium), std::pair(Algorithm::one_shot, true));
  EXPECT_EQ(algorithm(Kind::reduce, kLarge), std::pair(Algorithm::two_shot, true));
  EXPECT_EQ(algorithm(Kind::alltoall, kLarge), std::pair(Algorithm::direct, true));
  for (const Player player : {Player::blocks, Player::one_block}) {
    play_every_collective(machine, player, {kSmall, kMedium, kLarge});
  }
}

// 3000 elements fit the inboxes, which know no offsets. 40001 are loaded from the peers' buffers.
TEST(FlatTeams, ReduceBuffersAtDifferentHeapOffsets) {
  Machine machine({"Flat", equal_nodes(1, 4), {2, 1}, {}, {}, 0});
  Random random(5);
  for (const Player player : {Player::program_block, Player::program_thread, Player::cpu}) {
    play(machine, player,
         {Scenario(random, 4, Kind::reduce, {3000, 1}, Placement::assorted),
          Scenario(random, 4, Kind::reduce, {40001, 4}, Placement::assorted)});
  }
}

TEST(FlatTeams, BroadcastInOneExchangeUpToTheLimitOfFetching) {
  constexpr std::size_t kMost = 8 * one_shot_bytes(Scope::block);
  for (const auto& [bytes, exchanges] :
       {std::pair{kMost / 8 + 1, 1U}, {kMost, 1U}, {kMost + 1, 2U}}) {
    SCOPED_TRACE(bytes);
    Machine machine({"Flat", equal_nodes(1, 4), {2, 1, 3}});
    Random random(bytes);
    std::vector<Scenario> scenarios;
    while (scenarios.size() < 20) {
      scenarios.emplace_back(random, 4, Kind::broadcast, Extent{bytes, 1},
                             static_cast<Placement>(scenarios.size() % 5));
    }
    machine.run([&](const Pe& pe) {
      for (std::size_t i = 0; i < scenarios.size(); ++i) {
        if (static_cast<std::size_t>(pe.rank) == i % 4) dawdle();
        scenarios[i].play(pe);
      }
    });
    EXPECT_EQ(machine.team(0).stripes[0].turn, exchanges * scenarios.size());
  }
}

TEST(Stalls, BlameOnlyTheAbsentMember) {
  constexpr int kRoot = 1;
  for (const std::vector<int>& domains : {std::vector{0, 0, 0, 0}, {0, 1, 2, 3}}) {
    for (const std::size_t bytes : {8, 8 << 10, 64 << 10}) {
      for (const int absent : {kRoot, 2}) {
        Machine machine({"OneNode", equal_nodes(1, 4), {1}, {}, domains});
        const auto report = [&] {
          return describe_collective(machine.team(0), read_while_written);
        };
        machine.run([&](const Pe& pe) {
          if (pe.rank == absent) {
            const std::string wanted = concat("PE ", absent, " in a broadcast of ", bytes,
                                              " uint8 with root 1 from a block (exchange 1)");
            for (int tries = 0; tries < 5000 && report() != wanted; ++tries) dawdle();
            EXPECT_EQ(report(), wanted);
          }
          pe.collective({Kind::broadcast, kTeam, pe.data, pe.data, {bytes, 1}, {}, kRoot});
        });
        EXPECT_EQ(report(), "");
      }
    }
  }
}

TEST(WideGroups, WorkBesideNarrowOnes) {
  for (const Layout& layout : {Layout{"Flat", {0, 0}, {64, 1}}, {"Split", {0, 1}, {2, 33}}}) {
    SCOPED_TRACE(layout.name);
    Machine machine(layout);
    play_every_collective(machine, Player::program_block, {1100, 17500}, 1);
    play_every_collective(machine, Player::one_block, {70000}, 1);
  }
}

TEST(BadCollectives, ReturnAnErrorWithoutWaiting) {
  Machine({"Flat", {0, 0}}).run([](const Pe& pe) {
    if (pe.rank != 0) return;
    for (const int team : {int{NVSHMEM_TEAM_INVALID}, kTeam + 1}) {
      EXPECT_EQ(pe.collective({Kind::sync, team}), NVSHMEMX_ERROR_INVALID_VALUE);
    }
    for (const int root : {-1, 2}) {
      EXPECT_EQ(pe.collective({Kind::broadcast, kTeam, pe.data, pe.data, {1, 1}, {}, root}),
                NVSHMEMX_ERROR_INVALID_VALUE);
    }
  });
}

/// The first calls leave long messages in both inboxes of a stripe. Their numbers come round again.
class NumberWrap : public ::testing::TestWithParam<std::size_t> {
 protected:
  void SetUp() override { play(machine, Player::blocks, reductions(2, GetParam())); }

  std::vector<Scenario> reductions(int count, std::size_t bytes) {
    std::vector<Scenario> scenarios;
    while (std::ssize(scenarios) < count) {
      scenarios.emplace_back(random, 3, Kind::reduce, Extent{bytes / 4, 4}, Placement::aligned);
    }
    return scenarios;
  }

  /// Moves the count of LL exchanges on, and keeps that of all exchanges.
  void skip_to_ll_exchange(unsigned number) {
    for (const int pe : machine.members()) {
      for (Stripe& stripe : machine.team(pe).stripes)
        stripe.turn = (number - 1) << 17 | (stripe.turn & 0xffff);
    }
  }

  [[nodiscard]] bool holds_packet_of(unsigned number) const {
    const auto& plane = machine.team(1).first_inboxes[number % 2][0];
    return PlainAccess::load(&plane[200 + 4], 4) >> 16 == (number | Turn::kLlPeriod);
  }

  Machine machine{{"Flat", {0, 0, 0}, {1}, {}, {}, 2, 2 << 20}};
  Random random{11};
};

TEST_P(NumberWrap, StalePacketsAreGoneBeforeTheirNumberReturns) {
  const bool is_two_shot = GetParam() > 80000;
  ASSERT_TRUE(holds_packet_of(is_two_shot ? 3 : 1) && holds_packet_of(is_two_shot ? 4 : 2));
  skip_to_ll_exchange(Turn::kLlPeriod - 3);
  play(machine, Player::blocks, reductions(2, is_two_shot ? GetParam() : 4));
  if (!is_two_shot) play(machine, Player::blocks, reductions(2, 4));
  for (const unsigned number : {1, 2, 3, 4}) EXPECT_FALSE(holds_packet_of(number)) << number;
  const std::vector<Scenario> scenarios = reductions(2, GetParam());
  machine.run([&](const Pe& pe) {
    for (const Scenario& scenario : scenarios) {
      if (pe.rank == 1) dawdle(30);
      scenario.play(pe, Player::blocks);
    }
  });
}

INSTANTIATE_TEST_SUITE_P(Bytes, NumberWrap, ::testing::Values(256, 90000));

TEST(NumbersOfExchanges, WrapWithoutHarm) {
  for (const Layout& layout : {Layout{"Flat", {0, 0}}, {"Split", {0, 1, 1}}}) {
    Machine machine(layout);
    for (const int pe : machine.members()) {
      // What 65530 syncs would have left.
      Stripe& stripe = machine.team(pe).stripes[0];
      stripe.turn = 65530;
      std::ranges::fill(stripe.exchanges, 65530);
      const std::uint64_t stamp = std::uint64_t{65530} << kNewsBits;
      std::ranges::fill(machine.team(pe).tree_flags, stamp);
      for (auto& row : stripe.flags)
        std::ranges::fill(row, MemberFlag{{stamp, stamp}, {stamp, stamp}});
    }
    play_every_collective(machine, Player::program_block, {8, 5000}, 1);
    EXPECT_LT(machine.team(1).shape.is_flat ? machine.team(1).stripes[0].turn & 0xffff
                                            : machine.team(1).stripes[0].exchanges[0],
              100U);
  }
}

}  // namespace
}  // namespace warpshmem::testing
