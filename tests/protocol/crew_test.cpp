// The blocks of a library's kernel, on a GPU that has room for only a few of them.
#include "core/collectives/crew.h"

#include <gtest/gtest.h>

#include <atomic>
#include <memory>
#include <random>
#include <thread>
#include <vector>

namespace warpshmem::testing {
namespace {

struct LoneMember {
  Thread group;
  TeamState& team;
  AbortFlag* flag = nullptr;

  [[nodiscard]] AbortFlag* const& abort_flag() const { return flag; }
  [[nodiscard]] static bool is_aborted() { return false; }
};

/// Each stripe has one wait, which a peer ends after some polls.
struct LatePeers {
  using Cursor = unsigned;

  std::vector<std::atomic<int>>& polls_left;
  std::vector<std::atomic<int>>& steps;

  [[nodiscard]] unsigned poll(Cursor stripe) const { return --polls_left[stripe] < 0 ? kReady : 0; }
  void inspect(Cursor /*stripe*/) const {}
  void publish(Cursor /*stripe*/) const {}
  bool step(Cursor& stripe, unsigned /*news*/) const {
    ++steps[stripe];
    for (int i = 0; i < 50; ++i) std::this_thread::yield();  // so that others park meanwhile
    return false;
  }
};

TEST(Crew, StartsTheNextKernelOnlyOnceThePeersHaveReachedEveryStripe) {
  const auto team = std::make_unique<TeamState>();
  const LoneMember member = {{}, *team};
  for (unsigned seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const unsigned stripes = 2 + random() % 4;
    std::vector<std::atomic<int>> polls_left(stripes);
    std::vector<std::atomic<int>> steps(stripes);
    for (std::atomic<int>& polls : polls_left) polls = random() % 2 == 0 ? 0 : 20;
    const LatePeers program = {polls_left, steps};

    std::atomic<unsigned> started = 0;
    std::atomic<unsigned> holding_back = stripes;
    const auto run_block = [&](unsigned index) {
      bool has_let = false;
      const auto let_next_start = [&] {
        if (std::exchange(has_let, true) || --holding_back != 0) return;
        for (const std::atomic<int>& polls : polls_left) EXPECT_LT(polls, 0);
      };
      CrewMember(member, program, {index, stripes})
          .play(stripes, 0, [](unsigned stripe) { return stripe; }, let_next_start);
      let_next_start();  // as a block's exit does
    };
    std::vector<std::jthread> room(1 + random() % stripes);
    for (std::jthread& place : room) {
      place = std::jthread([&] {
        for (unsigned index = started++; index < stripes; index = started++) run_block(index);
      });
    }
    room.clear();

    for (const std::atomic<int>& count : steps) EXPECT_EQ(count, 1);
    EXPECT_EQ(team->roll, 0);
  }
}

}  // namespace
}  // namespace warpshmem::testing
