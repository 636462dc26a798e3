// A kernel's handle of a job, on CPU threads.
#include "warpshmem_device_job.hpp"

#include <chrono>

#include "tests/recovery/thread_pes.h"

namespace warpshmem::testing {
namespace {

TEST(DeviceJobs, EachHandleActsOnItsOwnJobWhicheverIsSelected) {
  const nvshmemx_uniqueid_t reversed_id = new_id();
  in_job(2, [&](warpshmem_job_t job, int pe) {
    std::uint64_t* const words = new_words(4);
    const warpshmem_job_t reversed_job = enter(reversed_id, 1 - pe, 2);
    std::uint64_t* const other_word = new_words(1);
    DeviceJob first;
    DeviceJob reversed;
    EXPECT_EQ(first.open(job), 0);
    EXPECT_EQ(reversed.open(reversed_job), 0);
    EXPECT_EQ(first.nvshmem_my_pe(), pe);
    EXPECT_EQ(reversed.nvshmem_my_pe(), 1 - pe);

    const auto own = static_cast<std::uint64_t>(pe) + 10;
    first.nvshmem_uint64_put_signal(words, &own, 1, words + 1, 1, NVSHMEM_SIGNAL_SET, 1 - pe);
    reversed.nvshmem_uint64_atomic_add(other_word, own, 0);
    EXPECT_TRUE(first.signal_wait_until_for(words + 1, NVSHMEM_CMP_EQ, 1, 60000));
    EXPECT_EQ(words[0], 21 - own);
    EXPECT_EQ(first.nvshmem_uint64_sum_reduce(NVSHMEM_TEAM_WORLD, words + 2, words, 1), 0);
    EXPECT_EQ(words[2], 21U);
    reversed.nvshmem_barrier_all();
    EXPECT_EQ(nvshmem_uint64_atomic_fetch(other_word, 0), 21U);
    EXPECT_EQ(warpshmem_job_close(reversed_job), 0);
  });
}

TEST(DeviceJobs, AWaitEndsAtItsTimeoutWhichFailsNothingAndAtAnAbort) {
  in_job(2, [](warpshmem_job_t job, int pe) {
    std::uint64_t* const word = new_words(1);
    DeviceJob handle;
    EXPECT_EQ(handle.open(job), 0);
    const auto start = std::chrono::steady_clock::now();
    EXPECT_FALSE(handle.signal_wait_until_for(word, NVSHMEM_CMP_EQ, 1, 20));
    EXPECT_GE(std::chrono::steady_clock::now() - start, std::chrono::milliseconds(20));
    EXPECT_FALSE(handle.has_failed());
    nvshmem_barrier_all();
    if (pe == 1) warpshmem_job_abort(job);
    EXPECT_THROW(static_cast<void>(handle.signal_wait_until_for(word, NVSHMEM_CMP_EQ, 1, 60000)),
                 WaitAborted);
    EXPECT_TRUE(handle.has_failed());
    EXPECT_EQ(handle.open(job), WARPSHMEM_ERROR_JOB_FAILED);
  });
}

TEST(DeviceJobs, OneFromOtherHeadersIsRefused) {
  in_job(1, [](warpshmem_job_t job, int /*pe*/) {
    DeviceState state;
    --state.layout_version;
    EXPECT_EQ(warpshmem_job_device_state(job, &state), NVSHMEMX_ERROR_NOT_SUPPORTED);
    EXPECT_EQ(state.heap, nullptr);
  });
}

}  // namespace
}  // namespace warpshmem::testing
