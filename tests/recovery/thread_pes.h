// Jobs whose PEs are threads of the test, where the sanitizers see all of them.
#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <numeric>
#include <thread>
#include <vector>

#include "warpshmem.h"

namespace warpshmem::testing {

/// Every wait of a test ends after this long, as its job's failure.
inline constexpr double kTestTimeout = 60;

inline void on_threads(int count, const std::function<void(int)>& body) {
  std::vector<std::jthread> threads;
  threads.reserve(static_cast<std::size_t>(count));
  for (int index = 0; index < count; ++index) threads.emplace_back(body, index);
}

inline nvshmemx_uniqueid_t new_id() {
  nvshmemx_uniqueid_t id = NVSHMEMX_UNIQUEID_INITIALIZER;
  EXPECT_EQ(nvshmemx_get_uniqueid(&id), 0);
  return id;
}

/// Creates a job, and selects it.
inline warpshmem_job_t enter(const nvshmemx_uniqueid_t& id, int rank, int size) {
  const warpshmem_job_options_t options = {-1, kTestTimeout};
  warpshmem_job_t job = WARPSHMEM_JOB_INVALID;
  EXPECT_EQ(warpshmem_job_create(&id, rank, size, &options, &job), 0) << warpshmem_last_error();
  EXPECT_EQ(warpshmem_job_select(job), 0);
  return job;
}

/// Runs `body(job, pe)` on each PE of a new job, and closes that.
inline void in_job(int pes, const std::function<void(warpshmem_job_t, int)>& body) {
  const nvshmemx_uniqueid_t id = new_id();
  on_threads(pes, [&](int pe) {
    const warpshmem_job_t job = enter(id, pe, pes);
    body(job, pe);
    EXPECT_EQ(warpshmem_job_close(job), 0);
  });
}

inline std::uint64_t* new_words(std::size_t count) {
  return static_cast<std::uint64_t*>(nvshmem_calloc(count, sizeof(std::uint64_t)));
}

inline std::uint64_t sum_over(nvshmem_team_t team, std::uint64_t term) {
  std::uint64_t sum = 0;
  EXPECT_EQ(warpshmem_allreduce(team, &sum, &term, 1, WARPSHMEM_UINT64, WARPSHMEM_SUM), 0)
      << warpshmem_last_error();
  return sum;
}

/// Those of the calling thread's last WARPSHMEM_ERROR_JOB_FAILED.
inline std::vector<int> failed_pes() {
  std::vector<int> pes(static_cast<std::size_t>(warpshmem_last_failed_pes(nullptr, 0)));
  warpshmem_last_failed_pes(pes.data(), static_cast<int>(pes.size()));
  return pes;
}

}  // namespace warpshmem::testing
