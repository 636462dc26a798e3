// Members that disagree on a call, and groups that use one team at once.
#include <gmock/gmock.h>

#include "tests/protocol/layouts.h"

namespace warpshmem::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Optional;

struct Side {
  Collective call;
  const char* named;
  Player player = Player::blocks;
};

Collective sum(std::size_t count, ReduceOp op = ReduceOp::sum,
               ElementType type = ElementType::i32) {
  return {CallKind::reduce, kTeam, nullptr, nullptr, {count, 4}, {op, type}};
}

Collective move(CallKind kind, std::size_t count, int root = 0) {
  return {kind, kTeam, nullptr, nullptr, {count, 1}, {}, root};
}

/// The last member makes the odd call. No member may return from either.
void expect_named(const Layout& layout, const Side& usual, const Side& odd, const char* difference,
                  bool is_symmetric = true) {
  SCOPED_TRACE(concat(usual.named, " against ", odd.named));
  Machine machine(layout);
  const auto report = machine.run_to_error([&](const Pe& pe) {
    const Side& side = pe.rank + 1 == pe.limits.shape.size ? odd : usual;
    std::vector<char> ordinary(is_symmetric ? 0 : Machine::kDataBytes);
    Collective call = side.call;
    call.source = is_symmetric ? pe.data : ordinary.data();
    call.destination = advance(const_cast<void*>(call.source), Machine::kDataBytes / 2);
    pe.collective(call, side.player);
    // The blocks of a launch that has been aborted return.
    EXPECT_NE(load_relaxed(pe.routes.state().abort_flag->request, 4), 0U) << "rank " << pe.rank;
  });
  EXPECT_THAT(report, Optional(AllOf(HasSubstr(concat("disagree on the ", difference, ": PE ")),
                                     HasSubstr(usual.named), HasSubstr(odd.named))));
}

class Mismatches : public ::testing::TestWithParam<Layout> {};

TEST_P(Mismatches, OfCountsAreNamedWhateverAlgorithmsTheyLeadTo) {
  for (const Player player : {Player::program_block, Player::cpu, Player::blocks}) {
    for (const auto& [one, other] :
         {std::pair{1, 2}, {0, 5}, {8, 20000}, {32768, 36864}, {65537, 1}, {200000, 6000}}) {
      expect_named(GetParam(), {sum(one), concat(" of ", one, " int32").c_str(), player},
                   {sum(other), concat(" of ", other, " int32").c_str(), player}, "count");
    }
  }
  expect_named(GetParam(), {sum(200000), "of 200000"}, {sum(200001), "of 200001"}, "count", false);
}

// Both calls take the same stripes by the LL protocol, and no member waits for a flag.
TEST(MismatchedCounts, AreNamedIfOnlyTheirHighBitsDiffer) {
  expect_named({"Flat", {0, 0}, {1}, {}, {}, 8, 16 << 20},
               {move(CallKind::fcollect, 1 << 16), "of 65536"},
               {move(CallKind::fcollect, 2 << 16), "of 131072"}, "count");
}

TEST_P(Mismatches, OfEveryOtherArgumentAreNamed) {
  for (const Player player : {Player::program_block, Player::blocks}) {
    for (const std::size_t count : {2, 8192, 60000}) {
      const Side usual = {sum(count), "an allreduce (sum) of", player};
      const auto expect = [&](const Side& one, const Collective& call, const char* named,
                              const char* what) {
        expect_named(GetParam(), one, {call, named, player}, what);
      };
      expect(usual, sum(count, ReduceOp::greatest), "(max)", "operator");
      expect(usual, sum(count, ReduceOp::sum, ElementType::f32), "float32", "type");
      expect(usual, move(CallKind::fcollect, count), "an allgather", "call");
      expect(usual, move(CallKind::alltoall, count), "an alltoall", "call");
      expect(usual, {CallKind::barrier, kTeam}, "a barrier or sync", "call");
      expect({move(CallKind::broadcast, count, 1), "with root 1", player},
             move(CallKind::broadcast, count, 0), "with root 0", "root");
    }
  }
}

TEST_P(Mismatches, OfScopesAreNamed) {
  for (const std::size_t count : {8, 8192}) {
    const Collective call = move(CallKind::broadcast, count);
    const Side block = {call, "from a block", Player::program_block};
    expect_named(GetParam(), block, {call, "from a thread", Player::program_thread}, "scope");
    expect_named(GetParam(), block, {call, "from the host or a stream"}, "scope");
  }
}

TEST_P(Mismatches, ASecondGroupOnTheTeamIsRefused) {
  for (const std::size_t count : {0, 2, 60000}) {
    const auto report = Machine(GetParam()).run_to_error([&](const Pe& pe) {
      if (pe.rank != 0) return;
      Collective call = count == 0 ? Collective{CallKind::sync, kTeam} : sum(count);
      call.source = call.destination = pe.data;
      const std::jthread first([&] { EXPECT_THROW(pe.collective(call), WaitAborted); });
      // Once its last flag is up, the first group only polls, so the test itself has no race.
      const TeamState& team = team_state(pe.routes.state(), kTeam);
      const auto has_sent = [&] {
        return team.shape.is_flat ? load_acquire(&team.stripes[0].flags[1][0].buffers.high, 8) != 0
                                  : load_acquire(team.stripes[0].is_locked) != 0;
      };
      for (int tries = 0; tries < 5000 && !has_sent(); ++tries) dawdle();
      pe.collective({CallKind::sync, kTeam});
    });
    EXPECT_EQ(report, concat("device error ", static_cast<int>(DeviceError::team_in_use), ", 0"));
  }
}

INSTANTIATE_TEST_SUITE_P(On, Mismatches,
                         ::testing::Values(Layout{"Flat", {0, 0, 0}}, Layout{"TwoNodes", {0, 0, 1}},
                                           Layout{"FourNodes", equal_nodes(4, 2)},
                                           Layout{"NodeWithoutP2p", {0, 0, 0}, {1}, {}, {0, 1, 2}}),
                         ::testing::PrintToStringParamName());

TEST(LargeDeviceCalls, RefuseABufferOutsideTheHeap) {
  const auto report = Machine({"Flat", {0, 0}}).run_to_error([](const Pe& pe) {
    std::vector<int> ordinary(5000);
    Collective call = sum(ordinary.size());
    call.source = call.destination = ordinary.data();
    pe.collective(call);
  });
  EXPECT_EQ(report, concat("device error ", static_cast<int>(DeviceError::not_symmetric), ", 0"));
}

}  // namespace
}  // namespace warpshmem::testing
