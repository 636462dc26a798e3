// Making, querying and destroying teams. A team counts as right when collectives on it are.
#include <algorithm>

#include "tests/conformance/harness/collectives.h"

namespace conformance {
namespace {

constexpr int kMoreThanAnyLimit = 5000;

/// Collective over all PEs, each with the team that it got.
void expect_right(const Team& team) {
  const bool member = team.rank() >= 0;
  EXPECT_EQ(nvshmem_team_my_pe(team.handle), team.rank());
  EXPECT_EQ(nvshmem_team_n_pes(team.handle), member ? team.size() : -1);
  for (int pe = 0; pe < pes() && member; ++pe) {
    const auto rank = std::ranges::find(team.members, pe) - team.members.begin();
    EXPECT_EQ(nvshmem_team_translate_pe(NVSHMEM_TEAM_WORLD, pe, team.handle),
              rank < team.size() ? rank : -1);
    EXPECT_EQ(nvshmem_team_translate_pe(team.handle, pe, NVSHMEM_TEAM_WORLD),
              pe < team.size() ? team.members[pe] : -1);
  }
  EXPECT_TRUE(Collectives(platform::scopes().back(), team, each_family(24)).check());
}

void expect_right_and_destroy(const Team& team) {
  expect_right(team);
  nvshmem_team_destroy(team.handle);
}

template <class Predicate>
Team pes_where(nvshmem_team_t handle, Predicate belongs) {
  Team team{handle, world().members};
  std::erase_if(team.members, [&](int pe) { return !belongs(pe); });
  return team;
}

/// The PEs whose `colour` is this PE's.
Team pes_like_me(nvshmem_team_t handle, int colour) {
  const std::vector<uint64_t> colours = gather({static_cast<uint64_t>(colour)});
  return pes_where(handle, [&](int pe) { return colours[pe] == colours[me()]; });
}

TEST(Teams, WorldHoldsEveryPeInOrder) { expect_right(world()); }

TEST(Teams, SharedHoldsThePesThatHaveAPointer) {
  const Buffer buffer(8);
  expect_right(pes_where(NVSHMEM_TEAM_SHARED,
                         [&](int pe) { return nvshmem_ptr(buffer.at(), pe) != nullptr; }));
}

TEST(Teams, TheMulticastAndCftHandlesNameTheSharedTeam) {
  const Buffer buffer(8);
  for (const int handle :
       {NVSHMEM_TEAM_MC_SHARED, NVSHMEM_TEAM_CFT_SHARED, NVSHMEM_TEAM_CFT_MC_SHARED}) {
    const Team team =
        pes_where(handle, [&](int pe) { return nvshmem_ptr(buffer.at(), pe) != nullptr; });
    expect_right(team);
    EXPECT_EQ(nvshmem_sync(NVSHMEM_TEAM_SHARED), 0);
    if (handle != NVSHMEM_TEAM_MC_SHARED) continue;
    const Team child = split(team, 0, 1, team.size());
    EXPECT_GE(child.handle, NVSHMEM_TEAMS_MIN);
    expect_right_and_destroy(child);
  }
}

TEST(Teams, NodeAndSameMypeNodePartitionTheJobCrosswise) {
  const int first_on_node = nvshmem_team_translate_pe(NVSHMEMX_TEAM_NODE, 0, NVSHMEM_TEAM_WORLD);
  const Team node = pes_like_me(NVSHMEMX_TEAM_NODE, first_on_node);
  expect_right(node);
  expect_right(pes_like_me(NVSHMEMX_TEAM_SAME_MYPE_NODE, node.rank()));
}

TEST(Teams, TheInvalidTeamHasNoMembers) {
  EXPECT_EQ(nvshmem_team_my_pe(NVSHMEM_TEAM_INVALID), -1);
  EXPECT_EQ(nvshmem_team_n_pes(NVSHMEM_TEAM_INVALID), -1);
  EXPECT_EQ(nvshmem_team_translate_pe(NVSHMEM_TEAM_INVALID, 0, NVSHMEM_TEAM_WORLD), -1);
  EXPECT_EQ(nvshmem_team_translate_pe(NVSHMEM_TEAM_WORLD, 0, NVSHMEM_TEAM_INVALID), -1);
  EXPECT_EQ(nvshmem_team_translate_pe(NVSHMEM_TEAM_WORLD, -1, NVSHMEM_TEAM_WORLD), -1);
  nvshmem_team_destroy(NVSHMEM_TEAM_INVALID);
}

TEST(Teams, SplitStridedTakesAnyTripletThatFits) {
  for (int i = 0; i < 6; ++i) {
    const int start = static_cast<int>(random_below(pes()));
    const int stride = 1 + i % 3;
    const int size = 1 + static_cast<int>(random_below((pes() - 1 - start) / stride + 1));
    expect_right_and_destroy(split(world(), start, stride, size));
  }
}

TEST(Teams, SplitStridedCountsDownWithANegativeStride) {
  const Team reversed = split(world(), pes() - 1, -1, pes());
  expect_right_and_destroy(split(reversed, pes() - 1, -2, (pes() + 1) / 2));
  expect_right_and_destroy(reversed);
}

TEST(Teams, SplitStridedTakesAStrideOfZeroForOneMember) {
  expect_right_and_destroy(split(world(), pes() - 1, 0, 1));
}

TEST(Teams, SplitStridedMakesDisjointTeamsFromDifferentStarts) {
  for (const int stride : {2, 3}) {
    const int start = me() % stride;
    expect_right_and_destroy(split(world(), start, stride, (pes() - 1 - start) / stride + 1));
  }
  const int start = me() / 3 * 3;
  expect_right_and_destroy(split(world(), start, 1, std::min(3, pes() - start)));
}

TEST(Teams, ANestedSplitCountsInItsParentsRanksAndOutlivesIt) {
  const Team parent = split(world(), me() % 2, 2, (pes() - 1 - me() % 2) / 2 + 1);
  const int start = parent.size() > 1 ? 1 : 0;
  const Team child = split(parent, start, 2, (parent.size() - 1 - start) / 2 + 1);
  if (child.rank() >= 0) {
    EXPECT_EQ(nvshmem_team_translate_pe(child.handle, child.rank(), parent.handle), parent.rank());
  }
  nvshmem_team_destroy(parent.handle);
  expect_right_and_destroy(child);
}

TEST(Teams, SplitStridedRefusesATripletThatDoesNotFit) {
  const int triplets[][3] = {{-1, 1, 1}, {pes(), 1, 1}, {0, 0, 2},         {0, -1, 2},
                             {0, 1, 0},  {0, 1, -1},    {0, 1, pes() + 1}, {0, 1 << 30, 5}};
  for (const auto& [start, stride, size] : triplets) {
    const ExpectedErrors quiet;
    nvshmem_team_t team = NVSHMEM_TEAM_WORLD;
    EXPECT_NE(
        nvshmem_team_split_strided(NVSHMEM_TEAM_WORLD, start, stride, size, nullptr, 0, &team), 0)
        << "start " << start << ", stride " << stride << ", size " << size;
    EXPECT_EQ(team, NVSHMEM_TEAM_INVALID);
  }
  expect_right_and_destroy(split(world(), 0, 1, pes()));
}

TEST(Teams, Split2dMakesRowsAndColumns) {
  for (const int xrange : {1, 2, 3, pes() + 5}) {
    nvshmem_team_t row = NVSHMEM_TEAM_INVALID, column = NVSHMEM_TEAM_INVALID;
    EXPECT_EQ(
        nvshmem_team_split_2d(NVSHMEM_TEAM_WORLD, xrange, nullptr, 0, &row, nullptr, 0, &column),
        0);
    expect_right_and_destroy(pes_like_me(row, me() / xrange));
    expect_right_and_destroy(pes_like_me(column, me() % xrange));
  }
}

TEST(Teams, InitMakesATeamOfAnyPesInAnyOrder) {
  Team team = pes_where(NVSHMEM_TEAM_INVALID, [](int pe) { return pe % 4 != 1; });
  std::ranges::reverse(team.members);
  nvshmemx_team_uniqueid_t id = 0;
  if (team.rank() == 0) {
    EXPECT_EQ(nvshmemx_team_get_uniqueid(&id), 0);
  }
  nvshmem_team_config_t config = NVSHMEM_TEAM_CONFIG_INITIALIZER;
  config.uniqueid = gather({id})[team.members.front()];
  if (team.rank() >= 0) {
    EXPECT_EQ(nvshmemx_team_init(&team.handle, &config, NVSHMEM_TEAM_CONFIG_MASK_UNIQUEID,
                                 team.size(), team.rank()),
              0);
  }
  expect_right(team);
  expect_right_and_destroy(team.rank() < 0 ? team : split(team, 0, 2, (team.size() + 1) / 2));
  nvshmem_team_destroy(team.handle);
}

TEST(Teams, UniqueIdsDifferBetweenCallsAndPes) {
  std::vector<uint64_t> ids(2);
  for (uint64_t& id : ids) EXPECT_EQ(nvshmemx_team_get_uniqueid(&id), 0);
  ids = gather(ids);
  std::ranges::sort(ids);
  EXPECT_TRUE(std::ranges::adjacent_find(ids) == ids.end());
}

TEST(Teams, KeepTheConfigurationThatTheMaskSelects) {
  nvshmem_team_config_t given = NVSHMEM_TEAM_CONFIG_INITIALIZER;
  given.num_contexts = 3;
  const nvshmem_team_config_t zeros = {};
  const auto contexts_after = [](const nvshmem_team_config_t& config, long mask) {
    nvshmem_team_t team = NVSHMEM_TEAM_INVALID;
    EXPECT_EQ(nvshmem_team_split_strided(NVSHMEM_TEAM_WORLD, 0, 1, pes(), &config, mask, &team), 0);
    nvshmem_team_config_t kept = NVSHMEM_TEAM_CONFIG_INITIALIZER;
    nvshmem_team_get_config(team, &kept);
    nvshmem_team_destroy(team);
    return kept.num_contexts;
  };
  EXPECT_EQ(contexts_after(given, NVSHMEM_TEAM_CONFIG_MASK_NUM_CONTEXTS), 3);
  EXPECT_EQ(contexts_after(given, 0), contexts_after(zeros, 0));
}

// Teams of changing membership take over each other's place after different numbers of calls.
TEST(Teams, ADestroyedTeamLeavesNothingForItsSuccessor) {
  for (int round = 0; round < (pes() <= 8 ? 30 : 6); ++round) {
    const int start = round % 3 % pes();
    const Team team = split(world(), start, 1, pes() - start);
    for (int i = 0; i < round % 4 && team.rank() >= 0; ++i) EXPECT_EQ(nvshmem_sync(team.handle), 0);
    EXPECT_TRUE(Collectives(Scope::host, team, each_family(8)).check()) << "round " << round;
    nvshmem_team_destroy(team.handle);
  }
}

TEST(Teams, RunningOutOnOnePeFailsOnAllAndIsCuredByDestroy) {
  const int last = pes() - 1;
  std::vector<nvshmem_team_t> made;
  const auto try_split = [](int start, int size, nvshmem_team_t& team) {
    const ExpectedErrors quiet;
    return nvshmem_team_split_strided(NVSHMEM_TEAM_WORLD, start, 1, size, nullptr, 0, &team);
  };
  nvshmem_team_t team = NVSHMEM_TEAM_INVALID;
  while (std::ssize(made) < kMoreThanAnyLimit && try_split(last, 1, team) == 0) {
    made.push_back(team);
  }
  EXPECT_TRUE(same_on_all_pes(made.size()));
  ASSERT_FALSE(made.empty());

  team = NVSHMEM_TEAM_WORLD;
  const int status = try_split(0, pes(), team);
  EXPECT_NE(status, 0);
  EXPECT_TRUE(same_on_all_pes(status));
  EXPECT_EQ(team, NVSHMEM_TEAM_INVALID);

  nvshmem_team_destroy(made.back());
  made.pop_back();
  expect_right_and_destroy(split(world(), 0, 1, pes()));
  for (const nvshmem_team_t each : made) nvshmem_team_destroy(each);
}

}  // namespace
}  // namespace conformance
