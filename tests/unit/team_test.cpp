// The plans of teams, and the handles that a split gives out.
#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "core/team/team_plan.h"
#include "core/team/team_split.h"
#include "core/team/team_tree.h"
#include "tests/unit/expect_error.h"

namespace warpshmem::testing {
namespace {

using ::testing::ElementsAre;

std::vector<int> first_pes(int count) {
  std::vector<int> pes(count);
  std::iota(pes.begin(), pes.end(), 0);
  return pes;
}

std::vector<int> equal_domains(int pes, int pes_per_domain) {
  std::vector<int> domains = first_pes(pes);
  for (int& domain : domains) domain /= pes_per_domain;
  return domains;
}

constexpr std::size_t kMebibyte = 1 << 20;

/// Nothing is written there.
char* const kAddress = reinterpret_cast<char*>(std::size_t{1} << 40);

TeamPlan plan_world(const std::vector<int>& nodes, int rank, std::size_t team_bytes,
                    unsigned blocks = 64) {
  return plan_team({nodes, nodes, team_bytes, blocks}, first_pes(static_cast<int>(nodes.size())),
                   rank, kAddress);
}

/// Each partner must have the same group, and the owners' parts must tile what the level was given.
void expect_sound_groups(const TeamTree& tree, std::size_t rank) {
  const auto fields = [](const Partner& each) {
    return std::tuple(each.pe, each.first_position, each.part.first, each.part.end);
  };
  Units range = {0, static_cast<std::uint16_t>(tree.rank_of_unit().size())};
  const std::vector<TeamTree::Group> groups = tree.groups_of(rank);
  for (std::size_t level = 0; const auto& [place, end_position, partners] : groups) {
    ASSERT_EQ(partners.at(place).pe, rank);
    std::size_t next = range.first;
    for (std::size_t i = 0; i < partners.size(); ++i) {
      const TeamTree::Group theirs = tree.groups_of(partners[i].pe).at(level);
      ASSERT_TRUE(theirs.place == i &&
                  std::ranges::equal(theirs.partners, partners, {}, fields, fields));
      if (i >= tree.tiers()[level].owners) continue;
      ASSERT_EQ(std::exchange(next, partners[i].part.end), partners[i].part.first);
    }
    ASSERT_EQ(next, range.end);
    range = partners[place].part;
    ++level;
  }
  const auto units = std::span(tree.rank_of_unit()).first(range.end).subspan(range.first);
  EXPECT_EQ(std::ranges::count(units, rank), 1) << "a member does not end up with its own unit";
}

TEST(TeamTree, PartnersAgreeOnRandomMachines) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 100; ++trial) {
    SCOPED_TRACE(trial);
    std::vector<int> nodes(1 + random() % 90);
    const auto node_count = 1 + random() % 30;
    for (int& node : nodes) node = static_cast<int>(random() % node_count);
    const TeamTree tree(nodes);
    for (std::size_t rank = 0; rank < nodes.size(); ++rank) expect_sound_groups(tree, rank);
  }
}

TEST(TeamTree, TheLargestJobsFitATeamsStateAndItsMemory) {
  for (const int pes : {16384, int{NVSHMEMX_PE_ANY} - 1, int{NVSHMEMX_PE_ANY}}) {
    for (const int pes_per_node : {1, 8, 72, 200}) {
      SCOPED_TRACE(concat(pes, " PEs in nodes of ", pes_per_node));
      const std::vector<int> nodes = equal_domains(pes, pes_per_node);
      const TeamTree tree(nodes);
      ASSERT_LE(tree.tiers().size(), kMostLevels);
      for (const int rank : {0, pes / 3, pes - 1}) expect_sound_groups(tree, rank);
      for (const std::size_t team_bytes : {16 * kMebibyte, 32 * kMebibyte}) {
        const TeamPlan plan = plan_world(nodes, 0, team_bytes);
        const Tree& own = plan.state->tree;
        EXPECT_LE(own.flags_in_row, kMostPartners);
        EXPECT_LE(own.scratch + std::size_t{own.stripes} * own.stripe_bytes, kAddress + team_bytes);
      }
    }
  }
}

// docs/collectives.md gives these.
TEST(TeamTree, Of2048NodesOf8HasElevenRoundsBetweenNodesWithOnePartnerEach) {
  const std::vector<TeamTree::Group> groups = TeamTree(equal_domains(16384, 8)).groups_of(12345);
  ASSERT_EQ(groups.size(), 12U);
  for (std::size_t level = 1; level < groups.size(); ++level) {
    const auto& [place, end_position, partners] = groups[level];
    ASSERT_EQ(partners.size(), 2U);
    EXPECT_EQ(partners[1 - place].pe, 12345 ^ (4 << level));
    EXPECT_EQ(partners[place].part.end - partners[place].part.first, 2048 >> level);
  }
}

TEST(TeamPlan, KeepsToTheLimitOnBlocks) {
  for (const std::vector<int>& nodes :
       {equal_domains(4, 4), equal_domains(16, 8), equal_domains(40, 40)}) {
    for (const unsigned blocks : {1U, 3U, 8U}) {
      const TeamLimits limits = plan_world(nodes, 1, 12 * kMebibyte, blocks).limits;
      for (int kind = 0; kind <= static_cast<int>(CallKind::send); ++kind) {
        for (std::size_t bytes = 1; bytes < std::size_t{1} << 32; bytes *= 3) {
          EXPECT_LE(
              plan_call({static_cast<CallKind>(kind), 0, nullptr, nullptr, {bytes, 1}}, limits)
                  .stripes,
              blocks);
        }
      }
    }
  }
}

TEST(TeamPlan, NamesTheSettingIfMemoryIsShort) {
  expect_error(Status::out_of_memory, "raise WARPSHMEM_TEAM_MEMORY",
               [] { static_cast<void>(plan_world(equal_domains(32768, 8), 0, 2 * kMebibyte)); });
}

TEST(TeamPlan, RanksAndPesTranslateBothWays) {
  const std::vector<int> domains = equal_domains(12, 6);
  for (const std::vector<int>& pes : std::vector<std::vector<int>>{
           {4}, {0, 1, 2}, {2, 5, 8, 11}, {5, 3, 1}, {0, 1, 3}, {7, 0, 9}}) {
    const auto state = plan_team({domains, domains, 2 * kMebibyte, 0}, pes, 0, kAddress).state;
    EXPECT_EQ(state->shape.size, std::ssize(pes));
    EXPECT_EQ(state->shape.is_flat, std::ranges::max(pes) < 6);
    for (int pe = 0; pe < 12; ++pe) {
      const auto rank = static_cast<int>(std::ranges::find(pes, pe) - pes.begin());
      const bool is_member = rank < std::ssize(pes);
      EXPECT_EQ(state->rank_of(pe), is_member ? rank : -1);
      EXPECT_TRUE(!is_member || state->pe_of(state->shape, rank) == pe);
    }
  }
}

TEST(TeamHandles, KernelsAndTheHostFindATeamInTheSameSlot) {
  DeviceState state;
  state.teams = kAddress;
  state.team_bytes = 128 * kMebibyte;
  const std::pair<int, std::size_t> slots[] = {{0, 0}, {3, 3}, {6, 1},      {7, 1},
                                               {8, 1}, {9, 6}, {4098, 4095}};
  for (const auto& [handle, slot] : slots) {
    EXPECT_EQ(team_slot(handle), slot);
    EXPECT_EQ(address_bits(state.team_address(handle)),
              address_bits(kAddress) + slot * state.team_bytes);
  }
}

/// A parent of PEs 10 to 13, with three handles.
class AssignHandles : public ::testing::Test {
 protected:
  std::vector<int> split(const std::vector<Triplet>& triplets) {
    for (std::size_t rank = 0; rank < wishes.size(); ++rank) {
      wishes[rank].triplet = triplets[rank % triplets.size()];
    }
    return assign_handles(wishes, {10, 11, 12, 13});
  }

  std::vector<SplitRequest> wishes{4, SplitRequest{{}, std::vector<bool>(3)}};
};

TEST_F(AssignHandles, MembersGetTheFirstHandleThatIsFreeOnAllOfThem) {
  wishes[0].taken[2] = true;  // no member
  wishes[1].taken[0] = true;
  wishes[3].taken[1] = true;
  EXPECT_THAT(split({{1, 2, 2}}), ElementsAre(-1, 2, -1, 2));
}

TEST_F(AssignHandles, DisjointTeamsShareAHandleAndLaterSplitsTakeTheNext) {
  EXPECT_THAT(split({{0, 2, 2}, {1, 2, 2}}), ElementsAre(0, 0, 0, 0));
  EXPECT_THAT(split({{0, 1, 4}}), ElementsAre(1, 1, 1, 1));
}

TEST_F(AssignHandles, AStrideMayBeNegativeOrZeroForOneMember) {
  EXPECT_THAT(split({{3, -2, 2}}), ElementsAre(-1, 0, -1, 0));
  EXPECT_THAT(split({{2, 0, 1}}), ElementsAre(-1, -1, 0, -1));
  EXPECT_THAT(split({{0, INT32_MIN, 1}}), ElementsAre(0, -1, -1, -1));
}

TEST_F(AssignHandles, RunningOutNamesTheSetting) {
  for (std::size_t handle = 0; handle < 3; ++handle) wishes[handle].taken[handle] = true;
  expect_error(Status::out_of_memory, "NVSHMEM_MAX_TEAMS", [&] { split({{0, 1, 4}}); });
}

TEST_F(AssignHandles, ATripletThatLeavesTheParentNamesItsPe) {
  for (const Triplet& bad : {Triplet{-1, 1, 2},
                             {0, 0, 2},
                             {1, -1, 3},
                             {4, -1, 2},
                             {0, INT32_MIN, 2},
                             {0, 1, 0},
                             {0, 1, 5},
                             {2, 2, 2},
                             {0, INT32_MAX, 3},
                             {INT32_MAX, 1, INT32_MAX}}) {
    expect_error(Status::invalid_value, "PE 10 passed", [&] { split({bad}); });
  }
}

TEST_F(AssignHandles, MembersThatDisagreeAreBothNamed) {
  expect_error(Status::symmetry, "PE 10 passed start 0, stride 1, size 2, which includes PE 11",
               [&] { split({{0, 1, 2}, {0, 1, 3}}); });
}

}  // namespace
}  // namespace warpshmem::testing
