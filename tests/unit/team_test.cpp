// The plans of teams, and the handles that a split gives out.
#include <gmock/gmock.h>

#include <algorithm>
#include <map>
#include <memory>
#include <numeric>
#include <random>
#include <set>

#include "core/team/team_plan.h"
#include "core/team/team_split.h"
#include "tests/unit/expect_error.h"

namespace warpshmem::testing {
namespace {

using ::testing::ElementsAre;
using Action = Step::Action;
using Plans = std::map<int, std::vector<Step>>;  // by PE
using Mailbox = std::pair<int, int>;             // a PE, and the index of a mailbox there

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

/// The mailboxes that a plan reads, after a check that it fits a team's state.
std::multiset<int> mailboxes_read(const std::vector<Step>& steps) {
  EXPECT_LE(steps.size(), kMaxSteps);
  std::multiset<int> mailboxes;
  for (const Step& step : steps) {
    EXPECT_LT(step.mailbox, kTeamMailboxes);
    if (step.action != Action::send) mailboxes.insert(step.mailbox);
  }
  EXPECT_EQ(std::ranges::adjacent_find(mailboxes), mailboxes.end()) << "a mailbox is read twice";
  return mailboxes;
}

/// Plays the plans with concatenation as the operator, and gives what each PE ends with.
std::map<int, std::vector<int>> concatenate(Plans plans) {
  std::map<int, std::vector<int>> values;
  for (const auto& [pe, steps] : plans) values[pe] = {pe};
  std::map<Mailbox, std::vector<int>> in_flight;
  std::set<Mailbox> written;
  const auto take_step = [&](int pe, const Step& step) {
    std::vector<int>& value = values[pe];
    if (step.action == Action::send) {
      EXPECT_TRUE(written.insert({step.pe, step.mailbox}).second) << "a mailbox is written twice";
      in_flight[{step.pe, step.mailbox}] = value;
      return true;
    }
    const auto arrived = in_flight.extract({pe, step.mailbox});
    if (!arrived) return false;
    if (step.action == Action::replace) value.clear();
    value.insert(step.action == Action::append ? value.end() : value.begin(),
                 arrived.mapped().begin(), arrived.mapped().end());
    return true;
  };
  for (bool has_moved = true; std::exchange(has_moved, false);) {
    for (auto& [pe, steps] : plans) {
      for (; !steps.empty() && take_step(pe, steps.front()); has_moved = true) {
        steps.erase(steps.begin());
      }
    }
  }
  for (const auto& [pe, steps] : plans) EXPECT_TRUE(steps.empty()) << "PE " << pe << " hangs";
  EXPECT_TRUE(in_flight.empty()) << "a message is never read";
  return values;
}

void expect_sound_plans(const std::vector<int>& pes, const std::vector<int>& domains) {
  const bool is_flat = pes.size() <= kMaxCluster && std::ranges::all_of(pes, [&](int pe) {
                         return domains[pe] == domains[pes.front()];
                       });
  Plans plans;
  for (int rank = 0; const int pe : pes) {
    plans[pe] = plan_steps(pes, rank++, domains);
    ASSERT_EQ(plans[pe].empty(), is_flat);
    mailboxes_read(plans[pe]);
  }
  if (is_flat) return;
  const auto values = concatenate(plans);
  const std::vector<int>& first = values.begin()->second;
  EXPECT_TRUE(std::ranges::is_permutation(first, pes)) << "a member is missed, or counted twice";
  for (const auto& [pe, value] : values) ASSERT_EQ(value, first) << "PE " << pe;
}

TEST(PlanSteps, EveryMemberCombinesAllValuesInOneOrderOnEvenMachines) {
  for (const int pes_per_domain : {1, 3, 8, 16, 17, 40}) {
    for (const int pes : {1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 64, 100}) {
      SCOPED_TRACE(concat(pes, " PEs in domains of ", pes_per_domain));
      expect_sound_plans(first_pes(pes), equal_domains(pes, pes_per_domain));
    }
  }
}

TEST(PlanSteps, EveryMemberCombinesAllValuesInOneOrderInRandomTeams) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 60; ++trial) {
    SCOPED_TRACE(trial);
    std::vector<int> domains(90);
    const auto domain_count = 1 + random() % 14;
    for (int& domain : domains) domain = static_cast<int>(random() % domain_count);
    std::vector<int> pes = first_pes(90);
    std::shuffle(pes.begin(), pes.end(), random);
    pes.resize(1 + random() % pes.size());
    expect_sound_plans(pes, domains);
  }
}

/// Planning a member takes time in proportion to the team, so this checks PE 0, whose plan is the
/// longest, against the plans of all that it sends to.
void expect_first_member_matches_its_peers(const std::vector<int>& domains) {
  const std::vector<int> pes = first_pes(static_cast<int>(domains.size()));
  const std::vector<Step> steps = plan_steps(pes, 0, domains);
  std::multiset<int> mailboxes_written;
  for (const Step& step : steps) {
    if (step.action != Action::send) continue;
    const std::vector<Step> theirs = plan_steps(pes, step.pe, domains);
    EXPECT_TRUE(mailboxes_read(theirs).contains(step.mailbox)) << "PE " << step.pe;
    for (const Step& reply : theirs) {
      if (reply.action == Action::send && reply.pe == 0) mailboxes_written.insert(reply.mailbox);
    }
  }
  EXPECT_FALSE(mailboxes_written.empty());
  EXPECT_EQ(mailboxes_written, mailboxes_read(steps));
}

TEST(PlanSteps, TheLargestJobsFitATeamsState) {
  constexpr int kMostPes = NVSHMEMX_PE_ANY;
  expect_first_member_matches_its_peers(equal_domains(kMostPes, 1));
  expect_first_member_matches_its_peers(equal_domains(kMostPes, 72));
  // The most steps: a full cluster, then the most rounds that leave a leader to fold in.
  std::vector<int> domains = first_pes(kMostPes);
  std::fill_n(domains.begin(), kMaxCluster, 0);
  expect_first_member_matches_its_peers(domains);
}

TEST(DescribeTeam, RanksAndPesTranslateBothWays) {
  const std::vector<int> domains = equal_domains(12, 6);
  for (const std::vector<int>& pes : std::vector<std::vector<int>>{
           {4}, {0, 1, 2}, {2, 5, 8, 11}, {5, 3, 1}, {0, 1, 3}, {7, 0, 9}}) {
    const auto state = std::make_unique<TeamState>();
    describe_team(*state, pes, 0, domains);
    EXPECT_EQ(state->shape.size, std::ssize(pes));
    EXPECT_EQ(state->shape.all_mapped, std::ranges::max(pes) < 6);
    for (int pe = 0; pe < 12; ++pe) {
      const auto rank = static_cast<int>(std::ranges::find(pes, pe) - pes.begin());
      const bool is_member = rank < std::ssize(pes);
      EXPECT_EQ(state->rank_of(pe), is_member ? rank : -1);
      EXPECT_TRUE(!is_member || state->pe_of(state->shape, rank) == pe);
    }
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

TEST_F(AssignHandles, RunningOutNamesTheSetting) {
  for (std::size_t handle = 0; handle < 3; ++handle) wishes[handle].taken[handle] = true;
  expect_error(Status::out_of_memory, "NVSHMEM_MAX_TEAMS", [&] { split({{0, 1, 4}}); });
}

TEST_F(AssignHandles, ATripletThatLeavesTheParentNamesItsPe) {
  for (const Triplet& bad : {Triplet{-1, 1, 2},
                             {0, 0, 2},
                             {3, -1, 2},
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
