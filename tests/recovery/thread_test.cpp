// Many threads in the calls of one PE.
#include <array>

#include "tests/recovery/thread_pes.h"

namespace warpshmem::testing {
namespace {

constexpr int kThreads = 3;
constexpr std::uint64_t kRounds = 20;

struct Lane {
  nvshmem_team_t team = NVSHMEM_TEAM_INVALID;
  std::uint64_t* words = nullptr;  ///< data, and its signal
};

void exchange_and_sum(const Lane& lane, std::uint64_t* counter, int pe) {
  std::array<std::uint64_t, 64> local{};
  EXPECT_EQ(nvshmemx_buffer_register(local.data(), sizeof local), 0);
  const nvshmemx_region_attrs_t batching = {NVSHMEMX_REGION_HINT_BATCH_RMA, {}};
  for (std::uint64_t round = 1; round <= kRounds; ++round) {
    nvshmemx_region_handle_t region = 0;
    local[0] = round * 10 + static_cast<std::uint64_t>(pe);
    EXPECT_EQ(nvshmemx_region_start(&region, &batching), 0);
    nvshmem_putmem_nbi(lane.words, local.data(), sizeof local[0], 1 - pe);
    EXPECT_EQ(nvshmemx_region_stop(region), 0);
    nvshmem_quiet();
    nvshmemx_signal_op(lane.words + 1, round, NVSHMEM_SIGNAL_SET, 1 - pe);
    nvshmem_signal_wait_until(lane.words + 1, NVSHMEM_CMP_EQ, round);
    EXPECT_EQ(nvshmem_uint64_g(lane.words, pe), round * 10 + static_cast<std::uint64_t>(1 - pe));
    nvshmem_uint64_atomic_add(counter, 1, 1 - pe);
    EXPECT_EQ(sum_over(lane.team, round), 2 * round);
  }
  EXPECT_EQ(nvshmemx_buffer_unregister(local.data()), 0);
}

TEST(Threads, CommunicateAtOnceWhileAnotherGrowsTheHeapAndMakesTeams) {
  in_job(2, [](warpshmem_job_t job, int pe) {
    int level = 0;
    nvshmem_query_thread(&level);
    EXPECT_EQ(level, NVSHMEM_THREAD_MULTIPLE);
    std::uint64_t* const counter = new_words(1);
    std::array<Lane, kThreads> lanes;
    for (Lane& lane : lanes) {
      nvshmem_team_split_strided(NVSHMEM_TEAM_WORLD, 0, 1, 2, nullptr, 0, &lane.team);
      lane.words = new_words(2);
    }
    on_threads(kThreads + 1, [&](int index) {
      warpshmem_job_select(job);
      if (index < kThreads) {
        return exchange_and_sum(lanes.at(static_cast<std::size_t>(index)), counter, pe);
      }
      for (std::size_t mebibytes = 8; mebibytes <= 32; mebibytes *= 2) {
        nvshmem_team_t team = NVSHMEM_TEAM_INVALID;
        nvshmem_free(nvshmem_malloc(mebibytes << 20));
        nvshmem_team_split_strided(NVSHMEM_TEAM_WORLD, 0, 1, 2, nullptr, 0, &team);
        EXPECT_EQ(sum_over(team, 1), 2U);
        nvshmem_team_destroy(team);
      }
    });
    EXPECT_EQ(nvshmem_barrier(NVSHMEM_TEAM_WORLD), 0) << warpshmem_last_error();
    EXPECT_EQ(nvshmem_uint64_atomic_fetch(counter, pe), kThreads * kRounds);
  });
}

// If a call that waits held up the PE's other threads, neither team could ever finish.
TEST(Threads, ThePesMayEnterTheCallsOfTwoTeamsInEitherOrder) {
  in_job(2, [](warpshmem_job_t job, int pe) {
    std::array<nvshmem_team_t, 2> teams{};
    for (nvshmem_team_t& team : teams) {
      nvshmem_team_split_strided(NVSHMEM_TEAM_WORLD, 0, 1, 2, nullptr, 0, &team);
    }
    on_threads(2, [&](int index) {
      warpshmem_job_select(job);
      if (index != pe) std::this_thread::sleep_for(std::chrono::milliseconds(50));
      EXPECT_EQ(sum_over(teams.at(static_cast<std::size_t>(index)), 4), 8U);
    });
  });
}

TEST(Threads, AnAbortFromAnotherEndsEveryKindOfWait) {
  in_job(2, [](warpshmem_job_t job, int pe) {
    std::uint64_t* const words = new_words(2);
    nvshmem_team_t team = NVSHMEM_TEAM_INVALID;
    nvshmem_team_split_strided(NVSHMEM_TEAM_WORLD, 0, 1, 2, nullptr, 0, &team);
    on_threads(4, [&](int index) {
      warpshmem_job_select(job);
      if (pe == 0 && index == 1) {
        nvshmem_barrier(team);
      } else if (pe == 0 && index == 2) {
        EXPECT_EQ(new_words(1), nullptr);
      } else if (pe == 1 && index == 0) {
        std::this_thread::sleep_for(std::chrono::milliseconds(50));
        warpshmem_job_abort(job);
      } else {
        nvshmem_signal_wait_until(words, NVSHMEM_CMP_EQ, 1);
      }
      EXPECT_EQ(warpshmem_job_status(job), WARPSHMEM_ERROR_JOB_FAILED);
      EXPECT_THAT(warpshmem_last_error(), ::testing::HasSubstr("called warpshmem_job_abort"));
      EXPECT_THAT(failed_pes(), ::testing::ElementsAre(1));
    });
  });
}

// PE 1 never allocates, so the thread that comes first waits until the second has been refused.
TEST(Threads, TwoThatAllocateAtOnceFailTheJob) {
  in_job(2, [](warpshmem_job_t job, int pe) {
    std::uint64_t* const word = new_words(1);
    on_threads(2, [&](int /*index*/) {
      warpshmem_job_select(job);
      if (pe == 0) {
        EXPECT_EQ(nvshmem_malloc(8), nullptr);
      } else {
        nvshmem_signal_wait_until(word, NVSHMEM_CMP_EQ, 1);
      }
    });
    EXPECT_EQ(warpshmem_job_status(job), WARPSHMEM_ERROR_JOB_FAILED);
    EXPECT_THAT(warpshmem_last_error(), ::testing::HasSubstr("another thread of this PE"));
  });
}

}  // namespace
}  // namespace warpshmem::testing
