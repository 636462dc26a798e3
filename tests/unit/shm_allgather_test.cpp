// The seats are threads on one mapping, so that TSan sees what they share.
#include "runtime/control/shm_allgather.h"

#include <gmock/gmock.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <barrier>
#include <random>
#include <thread>

#include "runtime/control/shm_allgather_setup.h"
#include "tests/bootstrap/threads.h"

namespace warpshmem {
namespace {

/// No test waits this out, unless the board is wrong.
constexpr Seconds kAmple{60};

class Board : public ::testing::Test {
 protected:
  static constexpr int kSeats = 3;
  using Outcome = std::optional<std::vector<Bytes>>;

  ~Board() override { munmap(memory_, MeetingBoard::bytes_for(kSeats)); }

  [[nodiscard]] MeetingBoard view(Seconds patience) const { return {memory_, {}, patience}; }

  static Meeting at(std::uint64_t number, int seat, const char* purpose = "test") {
    return {0, number, kSeats, seat, purpose};
  }

  static Bytes brought_to(std::uint64_t number, int seat) {
    return Bytes((number + seat) % 100, static_cast<std::byte>(number * kSeats + seat));
  }

  static Outcome all_brought_to(std::uint64_t number) {
    return {{brought_to(number, 0), brought_to(number, 1), brought_to(number, 2)}};
  }

  void on_each_seat(Seconds patience, const std::function<void(MeetingBoard&, int)>& body) const {
    std::vector<std::jthread> threads;
    threads.reserve(kSeats);
    for (int seat = 0; seat < kSeats; ++seat) {
      threads.emplace_back([&, seat] {
        MeetingBoard board = view(patience);
        body(board, seat);
      });
    }
  }

 private:
  void* memory_ = mmap(nullptr, MeetingBoard::bytes_for(kSeats), PROT_READ | PROT_WRITE,
                       MAP_SHARED | MAP_ANONYMOUS, -1, 0);
};

TEST_F(Board, GivesEveryContributionBySeatAndOrdersEarlierWrites) {
  constexpr std::uint64_t kMeetings = 100;
  std::vector<std::array<int, kSeats>> written(kMeetings);
  on_each_seat(kAmple, [&](MeetingBoard& board, int seat) {
    for (std::uint64_t number = 0; number < kMeetings; ++number) {
      written[number][seat] = 1;
      ASSERT_EQ(board.meet(at(number, seat), brought_to(number, seat)), all_brought_to(number));
      EXPECT_THAT(written[number], ::testing::Each(1));
    }
  });
}

TEST_F(Board, AMeetingThatOneHasGivenUpIsOffForThoseWhoComeLater) {
  EXPECT_FALSE(view(MeetingBoard::kPatience).meet(at(0, 0), {}));
  const Deadline limit = Deadline::after(kAmple);
  for (const int seat : {1, 2}) EXPECT_FALSE(view(kAmple).meet(at(0, seat), {}));
  EXPECT_FALSE(limit.passed());
  on_each_seat(kAmple, [](MeetingBoard& board, int seat) {
    EXPECT_EQ(board.meet(at(2, seat), brought_to(2, seat)), all_brought_to(2));
  });
}

TEST_F(Board, DifferentPurposesAndLongContributionsAreLeftToTheControlByAll) {
  const Deadline limit = Deadline::after(kAmple);
  on_each_seat(kAmple, [](MeetingBoard& board, int seat) {
    EXPECT_FALSE(board.meet(at(0, seat, seat == 1 ? "free" : "malloc"), {}));
    EXPECT_FALSE(board.meet(at(1, seat), Bytes(seat == 2 ? 200 : 1)));
  });
  EXPECT_FALSE(limit.passed());
}

TEST_F(Board, APeThatKeepsWaitingInVainSoonWaitsHardlyAtAll) {
  // Waiting in every meeting would take 100 s, and resting leaves 14 waits.
  MeetingBoard board = view(Seconds(0.02));
  const Deadline limit = Deadline::after(kAmple);
  for (std::uint64_t number = 0; number < 5000; ++number) {
    ASSERT_FALSE(board.meet(at(number, 0), {}));
    ASSERT_FALSE(limit.passed());
  }
}

TEST_F(Board, AForkedChildLeavesItsParentsSeatAlone) {
  MeetingBoard parents = view(MeetingBoard::kPatience);
  const pid_t child = fork();
  if (child == 0) _exit(parents.meet(at(0, 0), {}) ? 1 : 0);
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  on_each_seat(kAmple, [](MeetingBoard& board, int seat) {
    EXPECT_EQ(board.meet(at(0, seat), brought_to(0, seat)), all_brought_to(0));
  });
}

TEST_F(Board, ServesAllOrNoneHoweverPatienceAndArrivalsRace) {
  constexpr std::uint64_t kMeetings = 1000;
  std::vector<std::array<Outcome, kSeats>> outcomes(kMeetings);
  std::barrier control(kSeats);
  on_each_seat({}, [&](MeetingBoard& /*board*/, int seat) {
    std::mt19937 random(seat);
    for (std::uint64_t number = 0; number < kMeetings; ++number) {
      // A new view has not learnt to rest.
      MeetingBoard board = view(std::chrono::microseconds(random() % 100));
      Outcome& outcome = outcomes[number][seat];
      outcome = board.meet(at(number, seat), brought_to(number, seat));
      if (!outcome) control.arrive_and_wait();
    }
    control.arrive_and_drop();
  });
  for (std::uint64_t number = 0; number < kMeetings; ++number) {
    const Outcome expected = outcomes[number][0] ? all_brought_to(number) : std::nullopt;
    ASSERT_THAT(outcomes[number], ::testing::Each(expected)) << number;
  }
}

TEST_F(Board, AnAssemblyNamesUnequalValuesAndFailedStepsWithoutItsControl) {
  const auto controls = bootstrap::Venue(kSeats).fill();
  for (const auto& control : controls) control->leave();
  on_each_seat(kAmple, [&](MeetingBoard& board, int seat) {
    Assembly members(*controls[seat], 0, {0, 1, 2});
    members.set_board(std::make_unique<MeetingBoard>(std::move(board)));
    EXPECT_NO_THROW(members.agree("malloc", "size", [] { return "8"; }));
    EXPECT_EQ(bootstrap::error_of(
                  [&] { members.agree("malloc", "size", [&] { return seat == 1 ? "9" : "8"; }); }),
              "the PEs must pass the same size, but passed 8 on PEs 0, 2; 9 on PE 1");
    const auto step = [&] {
      if (seat == 2) throw Error(Status::out_of_memory, "no");
    };
    EXPECT_THROW(members.quick_vote("calloc", step), Refusal);
  });
}

TEST_F(Board, IsSharedAmongAllOrNoneAsTheFirstMemberSays) {
  for (const bool is_possible : {false, true}) {
    const auto controls = bootstrap::Venue(2).fill();
    std::array<std::unique_ptr<MeetingBoard>, 2> boards;
    const auto errors = bootstrap::in_parallel(2, [&](int pe) {
      Assembly members(*controls[pe], 0, {0, 1});
      boards[pe] = share_board(members, pe == 0 ? is_possible : !is_possible, kAmple);
    });
    ASSERT_THAT(errors, ::testing::Each(""));
    for (const auto& board : boards) ASSERT_EQ(board != nullptr, is_possible);
    if (!is_possible) continue;
    // A meeting of one needs no timing, and shows in the other's mapping.
    const Outcome held = boards[0]->meet({0, 0, 1, 0, "test"}, to_wire(7));
    EXPECT_EQ(held, std::vector<Bytes>{to_wire(7)});
    EXPECT_EQ(boards[1]->meet({0, 0, 1, 1, "test"}, {}), held);
  }
}

}  // namespace
}  // namespace warpshmem
