// The calls of warpshmem/api/jobs.h.
#include <barrier>
#include <bit>
#include <cmath>

#include "tests/recovery/thread_pes.h"
#include "tests/recovery/workload.h"

namespace warpshmem::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr int kInvalid = NVSHMEMX_ERROR_INVALID_VALUE;
constexpr int kFailed = WARPSHMEM_ERROR_JOB_FAILED;

void expect_error(int code, int expected, const char* words) {
  EXPECT_EQ(code, expected);
  EXPECT_THAT(warpshmem_last_error(), HasSubstr(words));
}

TEST(Jobs, OverlappingOnesHaveTheirOwnNumbersHeapsAndFailures) {
  const nvshmemx_uniqueid_t of_all = new_id();
  const nvshmemx_uniqueid_t of_pair = new_id();
  on_threads(3, [&](int pe) {
    const warpshmem_job_t all = enter(of_all, pe, 3);
    Workload on_all(all, {0, 1, 2});
    EXPECT_TRUE(on_all.round());
    if (pe != 0) {
      const warpshmem_job_t pair = enter(of_pair, 2 - pe, 2);
      EXPECT_EQ(nvshmem_my_pe(), 2 - pe);
      EXPECT_EQ(nvshmem_n_pes(), 2);
      std::uint64_t* const word = new_words(1);
      EXPECT_EQ(sum_over(NVSHMEM_TEAM_WORLD, static_cast<std::uint64_t>(pe)), 3U);
      if (pe == 1) {
        nvshmem_signal_wait_until(word, NVSHMEM_CMP_EQ, 1);
        nvshmem_uint64_p(word, 1, 7);  // no such PE, and no code to say so
      } else {
        nvshmemx_signal_op(word, 1, NVSHMEM_SIGNAL_SET, 1);
        nvshmem_signal_wait_until(word, NVSHMEM_CMP_EQ, 1);
      }
      expect_error(warpshmem_job_status(pair), kFailed, "there is no PE 7");
      EXPECT_THAT(failed_pes(), ElementsAre(1));
      EXPECT_EQ(nvshmem_team_n_pes(NVSHMEM_TEAM_WORLD), 2);
      warpshmem_job_select(all);
      EXPECT_EQ(nvshmem_ptr(word, pe), nullptr);
      EXPECT_EQ(warpshmem_job_close(pair), 0);
    }
    for (int round = 0; round < 4; ++round) EXPECT_TRUE(on_all.round());
    EXPECT_EQ(warpshmem_job_close(all), 0);
  });
}

TEST(Jobs, TheDefaultOneIsUntouchedByThem) {
  nvshmem_init();
  std::uint64_t* const word = new_words(1);
  const warpshmem_job_t job = enter(new_id(), 0, 1);
  EXPECT_EQ(warpshmem_job_selected(), job);
  on_threads(1, [&](int /*index*/) { nvshmem_uint64_p(word, 5, 0); });
  EXPECT_EQ(warpshmem_job_abort(job), 0);
  EXPECT_EQ(nvshmem_barrier(NVSHMEM_TEAM_WORLD), kFailed);
  EXPECT_EQ(warpshmem_job_close(job), 0);
  expect_error(nvshmem_barrier(NVSHMEM_TEAM_WORLD), kInvalid, "has been closed");
  EXPECT_EQ(warpshmem_job_select(WARPSHMEM_JOB_DEFAULT), 0);
  EXPECT_EQ(nvshmem_uint64_g(word, 0), 5U);
  nvshmem_finalize();
}

TEST(Jobs, BadArgumentsAreErrorsThatChangeNothing) {
  warpshmem_job_t job = 1;
  const nvshmemx_uniqueid_t blank = NVSHMEMX_UNIQUEID_INITIALIZER;
  expect_error(warpshmem_job_create(&blank, 0, 1, nullptr, &job), kInvalid, "is damaged");
  EXPECT_EQ(job, WARPSHMEM_JOB_INVALID);
  expect_error(warpshmem_job_select(job), kInvalid, "is not the handle of a job");
  expect_error(warpshmem_job_close(WARPSHMEM_JOB_DEFAULT), kInvalid, "not the default job");
  const nvshmemx_uniqueid_t id = new_id();
  const warpshmem_job_options_t options = {-1, NAN};
  expect_error(warpshmem_job_create(&id, 0, 1, &options, &job), kInvalid, "the timeout is nan");
  expect_error(warpshmem_job_create(&id, 1, 1, nullptr, &job), kInvalid, "outside a job of 1");
  expect_error(warpshmem_job_create(&id, 0, 1, nullptr, nullptr), kInvalid, "`job` is null");

  job = enter(id, 0, 1);
  warpshmem_job_t shrunk = 0;
  expect_error(warpshmem_job_shrink(job, -1, &shrunk), kInvalid, "the timeout is -1");
  expect_error(nvshmem_barrier(77), kInvalid, "is not a team");
  EXPECT_EQ(warpshmem_job_status(job), 0);
  EXPECT_EQ(warpshmem_job_parent_pe(job, 0), -1);
  EXPECT_EQ(warpshmem_job_close(job), 0);
  expect_error(warpshmem_job_close(job), kInvalid, "has been closed");
  expect_error(warpshmem_job_abort(job), kInvalid, "has been closed");
  warpshmem_job_select(WARPSHMEM_JOB_DEFAULT);
}

TEST(Jobs, OneThatAPeNeverJoinsFailsAtItsTimeout) {
  const nvshmemx_uniqueid_t id = new_id();
  const warpshmem_job_options_t options = {-1, 0.1};
  warpshmem_job_t job = 0;
  expect_error(warpshmem_job_create(&id, 0, 2, &options, &job), kFailed, "PE 1 did not arrive");
}

TEST(Shrink, LeavesOutAPeThatHasClosed) {
  in_job(4, [](warpshmem_job_t job, int pe) {
    if (pe == 0) {
      warpshmem_job_abort(job);
      return;
    }
    EXPECT_EQ(nvshmem_barrier(NVSHMEM_TEAM_WORLD), kFailed);
    EXPECT_THAT(failed_pes(), ElementsAre(0));
    warpshmem_job_t shrunk = 0;
    ASSERT_EQ(warpshmem_job_shrink(job, 0, &shrunk), 0) << warpshmem_last_error();
    warpshmem_job_select(shrunk);
    EXPECT_EQ(nvshmem_my_pe(), pe - 1);
    EXPECT_EQ(warpshmem_job_parent_pe(shrunk, 2), 3);
    EXPECT_EQ(warpshmem_job_parent_pe(shrunk, 3), -1);
    EXPECT_EQ(sum_over(NVSHMEM_TEAM_WORLD, 1U << pe), 0b1110U);
    EXPECT_EQ(warpshmem_job_close(shrunk), 0);
    expect_error(warpshmem_job_shrink(job, 0, &shrunk), kInvalid, "has been shrunk already");
  });
}

/// The PEs in the mask `early` shrink while the others stay away, and then those do.
void expect_sides(int pes, unsigned early, bool has_quorum) {
  std::barrier turn(pes);
  in_job(pes, [&](warpshmem_job_t job, int pe) {
    const bool is_early = (early >> pe & 1) != 0;
    warpshmem_job_t shrunk = WARPSHMEM_JOB_INVALID;
    turn.arrive_and_wait();
    const int code = is_early ? warpshmem_job_shrink(job, 0.05, &shrunk) : 0;
    if (is_early && !has_quorum) {
      expect_error(code, kFailed, "no quorum");
      EXPECT_THAT(failed_pes(), ::testing::Contains(std::countr_one(early)));
    } else {
      EXPECT_EQ(code, 0) << warpshmem_last_error();
    }
    turn.arrive_and_wait();
    if (has_quorum && !is_early) {
      expect_error(warpshmem_job_shrink(job, 0, &shrunk), kFailed, "was given up");
      EXPECT_THAT(failed_pes(), ElementsAre(pe));
      return;
    }
    if (!has_quorum) {
      EXPECT_EQ(warpshmem_job_shrink(job, 0, &shrunk), 0) << warpshmem_last_error();
    }
    warpshmem_job_select(shrunk);
    EXPECT_EQ(sum_over(NVSHMEM_TEAM_WORLD, 1U << pe), has_quorum ? early : (1U << pes) - 1);
    EXPECT_EQ(warpshmem_job_close(shrunk), 0);
  });
}

TEST(Shrink, HalfOfTheJobGoesOnIfItHasPe0) { expect_sides(2, 0b01, true); }
TEST(Shrink, TheOtherHalfDoesNotAndMayTryAgain) { expect_sides(4, 0b1100, false); }
TEST(Shrink, AMinorityDoesNotEvenWithPe0) { expect_sides(3, 0b001, false); }

}  // namespace
}  // namespace warpshmem::testing
