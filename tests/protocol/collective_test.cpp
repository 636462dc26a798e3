// Collectives on made-up machines, against serial code.
#include <gtest/gtest.h>

#include <array>
#include <atomic>
#include <cmath>
#include <iostream>
#include <numeric>

#include "core/monitor/stall_texts.h"
#include "tests/protocol/scenario.h"

namespace warpshmem::testing {
namespace {

using Kind = Collective::Kind;

constexpr std::array kDataKinds = {Kind::broadcast, Kind::fcollect, Kind::alltoall, Kind::reduce,
                                   Kind::reduce_scatter};
constexpr std::array kPlacements = {Placement::aligned, Placement::unaligned, Placement::in_place};

/// `bytes` as elements of a random width that divides it.
Extent some_extent(Random& random, std::size_t bytes) {
  const std::size_t width = std::gcd(bytes, std::size_t{1} << random() % 4);
  return {bytes / width, width};
}

std::vector<Scenario> every_collective(const Machine& machine,
                                       const std::vector<std::size_t>& sizes) {
  const std::size_t members = machine.members().size();
  Random random(members + sizes.front());
  std::vector<Scenario> scenarios;
  for (const std::size_t bytes : sizes) {
    for (const Kind kind : kDataKinds) {
      for (const Placement placement : kPlacements) {
        scenarios.emplace_back(random, members, kind, some_extent(random, bytes), placement);
      }
    }
  }
  std::shuffle(scenarios.begin(), scenarios.end(), random);
  return scenarios;
}

void play(Machine& machine, const std::vector<Scenario>& scenarios, unsigned shares = 0) {
  machine.run([&](const Pe& pe) {
    for (const Scenario& scenario : scenarios) scenario.play(pe, shares);
  });
}

void dawdle(int milliseconds = 1) {
  std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds));
}

/// The watchdog's view of a team, which races with the members by design.
__attribute__((no_sanitize("thread"))) void read_while_written(void* to, const void* from,
                                                               std::size_t bytes) {
  for (std::size_t i = 0; i < bytes; ++i) {
    static_cast<char*>(to)[i] = static_cast<const volatile char*>(from)[i];
  }
}

/// Reduces each member's floats, and gives each member's result.
std::vector<Image> reduce_floats(Machine& machine, ReduceOp op,
                                 const std::vector<std::vector<float>>& terms) {
  const Extent extent = {terms.front().size(), sizeof(float)};
  std::vector<Image> results(terms.size());
  machine.run([&](const Pe& pe) {
    if (pe.is_first_thread()) std::memcpy(pe.data, terms[pe.rank].data(), extent.bytes());
    pe.collective({Kind::reduce, kTeam, pe.data, pe.data, extent, {op, ElementType::f32}});
    if (pe.is_first_thread()) results[pe.rank].assign(pe.data, pe.data + extent.bytes());
  });
  return results;
}

class Collectives : public ::testing::TestWithParam<Layout> {
 protected:
  [[nodiscard]] std::size_t members() const { return machine.members().size(); }

  std::vector<std::vector<float>> draw_floats(std::size_t count,
                                              const std::function<float()>& draw) const {
    std::vector<std::vector<float>> terms(members(), std::vector<float>(count));
    for (std::vector<float>& own : terms) std::ranges::generate(own, draw);
    return terms;
  }

  Machine machine{GetParam()};
  Random random{7};
};

TEST_P(Collectives, SmallCallsMatchSerialCode) {
  play(machine, every_collective(machine, {0, 1, 8, 43}));
}

TEST_P(Collectives, CallsAroundTheSizeOfAMailboxMatchSerialCode) {
  play(machine, every_collective(machine, {kMailboxBytes, kMailboxBytes + 24}));
}

TEST_P(Collectives, CallsAroundTheLimitOfTheScheduleMatchSerialCode) {
  std::vector<Scenario> scenarios;
  for (const std::size_t excess : {0, 1}) {
    for (const Kind kind : {Kind::broadcast, Kind::fcollect, Kind::reduce}) {
      const std::size_t bytes = kScheduledBytes / (kind == Kind::fcollect ? members() : 1) + excess;
      scenarios.emplace_back(random, members(), kind, some_extent(random, bytes),
                             kPlacements[random() % kPlacements.size()]);
    }
  }
  play(machine, scenarios);
}

TEST_P(Collectives, BackToBackCallsBearOneSlowMember) {
  const std::vector<Scenario> scenarios = every_collective(machine, {20});
  machine.run([&](const Pe& pe) {
    for (std::size_t i = 0; i < scenarios.size(); ++i) {
      if (static_cast<std::size_t>(pe.rank) == i / 5 * (members() - 1) / 2) dawdle();
      scenarios[i].play(pe);
    }
  });
}

TEST_P(Collectives, NoMemberLeavesASyncBeforeAllHaveEntered) {
  std::atomic<std::size_t> entries = 0;
  machine.run([&](const Pe& pe) {
    for (std::size_t round = 1; round <= 30; ++round) {
      if (pe.is_last_thread()) {
        if (round % 3 == 0 && static_cast<std::size_t>(pe.rank) == round / 3 % members()) dawdle();
        ++entries;
      }
      pe.collective({round % 4 == 0 ? Kind::barrier : Kind::sync, kTeam});
      EXPECT_GE(entries, round * members());
    }
  });
}

TEST_P(Collectives, FloatSumsHaveTheSameBitsOnAllMembersAndInEveryRun) {
  std::uniform_real_distribution<float> value(-1000, 1000);
  for (const std::size_t count : {std::size_t{37}, kScheduledBytes / sizeof(float) + 37}) {
    const auto terms = draw_floats(count, [&] { return value(random); });
    const std::vector<Image> results = reduce_floats(machine, ReduceOp::sum, terms);
    EXPECT_TRUE(results == std::vector(members(), results.front()));
    EXPECT_TRUE(results == reduce_floats(machine, ReduceOp::sum, terms));
    for (std::size_t i = 0; i < count; ++i) {
      double exact = 0;
      for (const std::vector<float>& own : terms) exact += own[i];
      ASSERT_NEAR(reinterpret_cast<const float*>(results.front().data())[i], exact, 0.05);
    }
  }
}

// Sums commute; the greatest of two zeros, or of a NaN and a number, depends on which comes first.
TEST_P(Collectives, MembersAgreeWhereTheOrderOfOperandsMatters) {
  const std::array<float, 3> values = {0.0F, -0.0F, NAN};
  const auto terms = draw_floats(64, [&] { return values[random() % values.size()]; });
  const std::vector<Image> results = reduce_floats(machine, ReduceOp::greatest, terms);
  EXPECT_TRUE(results == std::vector(members(), results.front()));
}

INSTANTIATE_TEST_SUITE_P(
    On, Collectives,
    ::testing::Values(Layout{"OnePe", {0}, {2}},
                      Layout{"FlatWithMixedGroups", equal_nodes(1, 5), {1, 3, 2}},
                      Layout{"FullCluster", equal_nodes(1, 16)},
                      Layout{"TwoClustersOnOneNode", equal_nodes(1, 19)},
                      Layout{"OnePePerNode", equal_nodes(4, 1)},
                      Layout{"SevenNodes", equal_nodes(7, 1)},
                      Layout{"UnevenNodesWithMixedGroups", nodes_of_sizes({3, 1, 2}), {2, 1, 3}},
                      Layout{"CrowdedNodeBesideAnother", nodes_of_sizes({17, 2})},
                      Layout{"InterleavedNodes", {0, 1, 2, 0, 1, 2, 0}},
                      Layout{"StridedTeam", equal_nodes(2, 4), {1}, {1, 3, 5, 7}},
                      Layout{"UnorderedFlatTeam", equal_nodes(2, 4), {1}, {6, 4, 7}},
                      Layout{"UnorderedTeam", equal_nodes(3, 3), {1}, {7, 0, 5, 8, 2, 3}}),
    ::testing::PrintToStringParamName());

TEST(BulkCollectives, SpanSeveralStagingBuffers) {
  for (const Layout& layout : {Layout{"Flat", {0, 0, 0}, {2, 1}}, {"Split", {0, 1, 0}, {2, 1}}}) {
    SCOPED_TRACE(layout.name);
    Machine machine(layout);
    play(machine, every_collective(machine, {2 * kStageBytes + 1000}));
  }
}

TEST(BulkCollectives, ReduceMoreMembersThanTheStagingBufferHolds) {
  Machine machine({"TenNodes", equal_nodes(10, 1)});
  Random random(3);
  const Extent extent = {kStageBytes / 8 / 4 + 5, 4};
  play(machine, {Scenario(random, 10, Kind::reduce_scatter, extent, Placement::in_place),
                 Scenario(random, 10, Kind::reduce, {extent.count * 10, 4}, Placement::unaligned)});
}

TEST(BulkCollectives, AnyNumberOfBlocksCanShareTheWork) {
  Machine machine({"Flat", equal_nodes(1, 3), {3, 2}});
  const std::vector<Scenario> scenarios = every_collective(machine, {100, 9000});
  for (const unsigned shares : {1U, 2U, 7U, 132U}) play(machine, scenarios, shares);
}

TEST(FlatTeams, SendTheLongestMessagesThatTheirInboxesHold) {
  for (const auto& [members, most] : {std::pair<int, std::size_t>{2, 16 << 10},
                                      {4, 16 << 10},
                                      {5, 8 << 10},
                                      {8, 8 << 10},
                                      {9, 4 << 10}}) {
    SCOPED_TRACE(members);
    Machine machine({"Flat", equal_nodes(1, members), {2, 1}});
    const auto is_small_at = [&](std::size_t bytes) {
      return is_small({Kind::alltoall, kTeam, nullptr, nullptr, {bytes, 1}}, machine.team(0).shape,
                      kStreamMessageBytes);
    };
    EXPECT_TRUE(is_small_at(most));
    EXPECT_FALSE(is_small_at(most + 1));
    const std::vector<Scenario> scenarios = every_collective(machine, {most, 40});
    machine.run([&](const Pe& pe) {
      for (const Scenario& scenario : scenarios) {
        scenario.play(pe, [&](const Collective& call) { pe.collective_by_messages(call); });
      }
    });
  }
}

TEST(FlatTeams, BroadcastInOneSyncUpToTheLimitOfFetching) {
  constexpr std::size_t kMost = kFetchedBytes<ThreadGroup>;
  for (const auto& [bytes, syncs] :
       {std::pair{kMailboxBytes + 1UL, 1U}, {kMost, 1U}, {kMost + 1, 2U}}) {
    SCOPED_TRACE(bytes);
    Machine machine({"Flat", equal_nodes(1, 4), {2, 1, 3}});
    Random random(bytes);
    std::vector<Scenario> scenarios;
    while (scenarios.size() < 24) {
      scenarios.emplace_back(random, 4, Kind::broadcast, Extent{bytes, 1},
                             kPlacements[scenarios.size() % kPlacements.size()]);
    }
    machine.run([&](const Pe& pe) {
      for (std::size_t i = 0; i < scenarios.size(); ++i) {
        if (static_cast<std::size_t>(pe.rank) == i % 4) dawdle();
        scenarios[i].play(pe);
      }
    });
    EXPECT_EQ(machine.team(0).syncs, syncs * scenarios.size());
  }
}

TEST(FlatTeams, BlameOnlyTheAbsentMemberOfAFetchedBroadcast) {
  constexpr int kRoot = 1;
  for (const int absent : {kRoot, 2}) {
    Machine machine({"Flat", equal_nodes(1, 4)});
    const auto report = [&] { return describe_collective(machine.team(0), read_while_written); };
    machine.run([&](const Pe& pe) {
      if (pe.rank == absent) {
        const std::string wanted = "PE " + std::to_string(absent) + " in sync 1";
        for (int tries = 0; tries < 5000 && report() != wanted; ++tries) dawdle();
        EXPECT_EQ(report(), wanted);
      }
      pe.collective(
          {Kind::broadcast, kTeam, pe.data, pe.data, {kFetchedBytes<ThreadGroup>, 1}, {}, kRoot});
    });
    EXPECT_EQ(report(), "");
  }
}

TEST(WideGroups, WorkBesideNarrowOnes) {
  for (const Layout& layout : {Layout{"Flat", {0, 0}, {65, 1}}, {"Split", {0, 1}, {2, 33}}}) {
    SCOPED_TRACE(layout.name);
    Machine machine(layout);
    play(machine, every_collective(machine, {1100, kScheduledBytes + 1100}));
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

/// LL exchanges 1 and 2 leave long messages in both inboxes. Their tags come round again.
class TagWrap : public ::testing::TestWithParam<Layout> {
 protected:
  static constexpr Extent kLong = {64, 4};

  void SetUp() override { play(machine, reductions(2, kLong)); }

  std::vector<Scenario> reductions(int count, Extent extent) {
    std::vector<Scenario> scenarios;
    while (std::ssize(scenarios) < count) {
      scenarios.emplace_back(random, machine.members().size(), Kind::reduce, extent,
                             Placement::aligned);
    }
    return scenarios;
  }

  void skip_to_exchange(std::uint64_t number) {
    for (const int pe : machine.members()) {
      machine.team(pe).exchanges = static_cast<std::uint32_t>(number - 1);
    }
  }

  void expect_fresh_results_past(std::uint64_t wrap) {
    skip_to_exchange(wrap - 4);
    play(machine, reductions(5, {1, 4}));
    const std::vector<Scenario> scenarios = reductions(2, kLong);
    machine.run([&](const Pe& pe) {
      for (const Scenario& scenario : scenarios) {
        if (pe.rank == 1) dawdle(30);
        scenario.play(pe);
      }
    });
  }

  Machine machine{GetParam()};
  Random random{11};
};

TEST_P(TagWrap, StalePacketsAreGoneAfter2To31Exchanges) {
  expect_fresh_results_past(std::uint64_t{1} << 31);
}

TEST_P(TagWrap, StalePacketsAreGoneAfter2To32Exchanges) {
  expect_fresh_results_past(std::uint64_t{1} << 32);
}

// The control for the two above: the planted packets are enough to finish a call with no peer.
TEST_P(TagWrap, StalePacketsAreTakenIfTheWipeIsSkipped) {
  skip_to_exchange((std::uint64_t{1} << 31) + 1);
  machine.run([](const Pe& pe) {
    if (pe.rank != 0) return;
    EXPECT_EQ(pe.collective({Kind::reduce, kTeam, pe.data, pe.data, kLong}), NVSHMEMX_SUCCESS);
  });
}

// Rank 0 has several threads: a lone one would wait at the first slot, which is never stale.
INSTANTIATE_TEST_SUITE_P(On, TagWrap,
                         ::testing::Values(Layout{"OneNode", {0, 0, 0}, {3, 1}},
                                           Layout{"ThreeNodes", {0, 1, 1, 2}, {3, 1}}),
                         ::testing::PrintToStringParamName());

/// Checks that only leaders cross the network, and gives the most messages that one sends.
std::size_t most_messages(int nodes, int pes_per_node, Kind kind) {
  Machine machine({"Counted", equal_nodes(nodes, pes_per_node)});
  machine.run([&](const Pe& pe) {
    pe.collective({kind, kTeam, pe.data, pe.data, {1, 8}, {ReduceOp::sum, ElementType::u64}});
  });
  std::size_t most = 0;
  for (const int pe : machine.members()) {
    const std::size_t sent = machine.network_messages_from(pe);
    EXPECT_EQ(sent != 0, pe % pes_per_node % kMaxCluster == 0) << "PE " << pe << " sent " << sent;
    most = std::max(most, sent);
  }
  return most;
}

TEST(NetworkTraffic, ComesFromLeadersAloneAndGrowsWithTheLogOfTheirNumber) {
  struct Case {
    int nodes;
    int pes_per_node;
    std::size_t rounds;
  };
  constexpr std::size_t kMessagesPerPacket = std::size(Packet{}.halves);
  for (const auto [nodes, pes_per_node, rounds] :
       {Case{8, 1, 3}, {64, 1, 6}, {2, 4, 1}, {16, 4, 4}, {8, 8, 3}, {2, 32, 1}, {12, 1, 4}}) {
    const std::size_t barrier = most_messages(nodes, pes_per_node, Kind::barrier);
    const std::size_t reduce = most_messages(nodes, pes_per_node, Kind::reduce);
    std::cout << nodes << " nodes of " << pes_per_node << " PEs: a leader sends at most " << barrier
              << " network messages for a barrier and " << reduce << " for an 8-byte reduce\n";
    EXPECT_EQ(barrier, rounds);
    EXPECT_EQ(reduce, rounds * kMessagesPerPacket);
  }
}

}  // namespace
}  // namespace warpshmem::testing
