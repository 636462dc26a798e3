// The ranks are threads on one mapping, so that TSan sees what they share.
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

/// No test waits this out, unless ShmAllgather is wrong.
constexpr Seconds kAmple{60};

class SharedMemory : public ::testing::Test {
 protected:
  static constexpr int kGroupSize = 3;
  using Outcome = std::optional<std::vector<Bytes>>;

  ~SharedMemory() override { munmap(memory_, ShmAllgather::bytes_for(kGroupSize)); }

  [[nodiscard]] ShmAllgather view(Seconds timeout) const { return {memory_, {}, timeout}; }

  static Allgather at(std::uint64_t number, int rank, const char* purpose = "test") {
    return {0, number, kGroupSize, rank, purpose};
  }

  static Bytes part_of(std::uint64_t number, int rank) {
    return Bytes((number + rank) % 100, static_cast<std::byte>(number * kGroupSize + rank));
  }

  static Outcome all_parts(std::uint64_t number) {
    return {{part_of(number, 0), part_of(number, 1), part_of(number, 2)}};
  }

  void on_each_rank(Seconds timeout, const std::function<void(ShmAllgather&, int)>& body) const {
    std::vector<std::jthread> threads;
    threads.reserve(kGroupSize);
    for (int rank = 0; rank < kGroupSize; ++rank) {
      threads.emplace_back([&, rank] {
        ShmAllgather shm = view(timeout);
        body(shm, rank);
      });
    }
  }

 private:
  void* memory_ = mmap(nullptr, ShmAllgather::bytes_for(kGroupSize), PROT_READ | PROT_WRITE,
                       MAP_SHARED | MAP_ANONYMOUS, -1, 0);
};

TEST_F(SharedMemory, GivesEveryContributionByRankAndOrdersEarlierWrites) {
  constexpr std::uint64_t kAllgathers = 100;
  std::vector<std::array<int, kGroupSize>> written(kAllgathers);
  on_each_rank(kAmple, [&](ShmAllgather& shm, int rank) {
    for (std::uint64_t number = 0; number < kAllgathers; ++number) {
      written[number][rank] = 1;
      ASSERT_EQ(shm.allgather(at(number, rank), part_of(number, rank)), all_parts(number));
      EXPECT_THAT(written[number], ::testing::Each(1));
    }
  });
}

TEST_F(SharedMemory, AnAllgatherThatOneRankHasGivenUpIsOffForThoseWhoComeLater) {
  EXPECT_FALSE(view(ShmAllgather::kTimeout).allgather(at(0, 0), {}));
  const Deadline limit = Deadline::after(kAmple);
  for (const int rank : {1, 2}) EXPECT_FALSE(view(kAmple).allgather(at(0, rank), {}));
  EXPECT_FALSE(limit.passed());
  on_each_rank(kAmple, [](ShmAllgather& shm, int rank) {
    EXPECT_EQ(shm.allgather(at(2, rank), part_of(2, rank)), all_parts(2));
  });
}

TEST_F(SharedMemory, DifferentPurposesAndLongContributionsAreLeftToTheControlByAll) {
  const Deadline limit = Deadline::after(kAmple);
  on_each_rank(kAmple, [](ShmAllgather& shm, int rank) {
    EXPECT_FALSE(shm.allgather(at(0, rank, rank == 1 ? "free" : "malloc"), {}));
    EXPECT_FALSE(shm.allgather(at(1, rank), Bytes(rank == 2 ? 200 : 1)));
  });
  EXPECT_FALSE(limit.passed());
}

TEST_F(SharedMemory, APeThatKeepsWaitingInVainSoonWaitsHardlyAtAll) {
  // Waiting in every allgather would take 100 s, and resting leaves 14 waits.
  ShmAllgather shm = view(Seconds(0.02));
  const Deadline limit = Deadline::after(kAmple);
  for (std::uint64_t number = 0; number < 5000; ++number) {
    ASSERT_FALSE(shm.allgather(at(number, 0), {}));
    ASSERT_FALSE(limit.passed());
  }
}

TEST_F(SharedMemory, AForkedChildLeavesItsParentsSlotAlone) {
  ShmAllgather parents = view(ShmAllgather::kTimeout);
  const pid_t child = fork();
  if (child == 0) _exit(parents.allgather(at(0, 0), {}) ? 1 : 0);
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  on_each_rank(kAmple, [](ShmAllgather& shm, int rank) {
    EXPECT_EQ(shm.allgather(at(0, rank), part_of(0, rank)), all_parts(0));
  });
}

TEST_F(SharedMemory, ServesAllOrNoneHoweverTimeoutsAndRequestsRace) {
  constexpr std::uint64_t kAllgathers = 1000;
  std::vector<std::array<Outcome, kGroupSize>> outcomes(kAllgathers);
  std::barrier control(kGroupSize);
  on_each_rank({}, [&](ShmAllgather& /*shm*/, int rank) {
    std::mt19937 random(rank);
    for (std::uint64_t number = 0; number < kAllgathers; ++number) {
      // A new view has not learnt to rest.
      ShmAllgather shm = view(std::chrono::microseconds(random() % 100));
      Outcome& outcome = outcomes[number][rank];
      outcome = shm.allgather(at(number, rank), part_of(number, rank));
      if (!outcome) control.arrive_and_wait();
    }
    control.arrive_and_drop();
  });
  for (std::uint64_t number = 0; number < kAllgathers; ++number) {
    const Outcome expected = outcomes[number][0] ? all_parts(number) : std::nullopt;
    ASSERT_THAT(outcomes[number], ::testing::Each(expected)) << number;
  }
}

TEST_F(SharedMemory, AnOobGroupNamesUnequalValuesAndFailedStepsWithoutItsControl) {
  const auto controls = LocalJob(kGroupSize).join_all();
  for (const auto& control : controls) control->leave();
  on_each_rank(kAmple, [&](ShmAllgather& shm, int rank) {
    OobGroup members(*controls[rank], 0, {0, 1, 2});
    members.set_shm_allgather(std::make_unique<ShmAllgather>(std::move(shm)));
    EXPECT_NO_THROW(members.agree_on_value("malloc", "size", [] { return "8"; }));
    EXPECT_EQ(error_of([&] {
                members.agree_on_value("malloc", "size", [&] { return rank == 1 ? "9" : "8"; });
              }),
              "the PEs must pass the same size, but passed 8 on PEs 0, 2; 9 on PE 1");
    const auto step = [&] {
      if (rank == 2) throw Error(Status::out_of_memory, "no");
    };
    EXPECT_THROW(members.agree_on_status_quickly("calloc", step), CollectiveError);
  });
}

TEST_F(SharedMemory, IsSharedAmongAllOrNoneAsTheFirstMemberSays) {
  for (const bool is_possible : {false, true}) {
    const auto controls = LocalJob(2).join_all();
    std::array<std::unique_ptr<ShmAllgather>, 2> shms;
    const auto errors = in_parallel(2, [&](int pe) {
      OobGroup members(*controls[pe], 0, {0, 1});
      shms[pe] = make_shm_allgather(members, pe == 0 ? is_possible : !is_possible, kAmple);
    });
    ASSERT_THAT(errors, ::testing::Each(""));
    for (const auto& shm : shms) ASSERT_EQ(shm != nullptr, is_possible);
    if (!is_possible) continue;
    // An allgather of one needs no timing, and shows in the other's mapping.
    const Outcome held = shms[0]->allgather({0, 0, 1, 0, "test"}, to_wire(7));
    EXPECT_EQ(held, std::vector<Bytes>{to_wire(7)});
    EXPECT_EQ(shms[1]->allgather({0, 0, 1, 1, "test"}, {}), held);
  }
}

}  // namespace
}  // namespace warpshmem
