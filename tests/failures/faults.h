// What the tests of faults share.
#pragma once

#include <csignal>
#include <future>

#include "tests/job/jobs.h"

namespace warpshmem::testing {

inline const Variables kByTcp = {{"NVSHMEM_DISABLE_P2P", "1"},
                                 {"NVSHMEM_LIBFABRIC_PROVIDER", "tcp"}};
inline const Variables kByShm = {{"NVSHMEM_DISABLE_P2P", "1"},
                                 {"NVSHMEM_LIBFABRIC_PROVIDER", "shm"}};
inline const Variables kRoutes[] = {{}, kByTcp, kByShm};

inline Variables with(Variables variables, const Variables& more) {
  variables.insert(more.begin(), more.end());
  return variables;
}

/// See the scenario of that name.
inline Job steps(const char* lists, const Variables& variables = {}) {
  return {3, {"steps"}, with({{"STEPS", lists}}, variables)};
}

/// For jobs that mostly sleep.
template <class Cases, class Check>
void all_at_once(const Cases& cases, Check check) {
  std::vector<std::future<void>> running;
  running.reserve(std::size(cases));
  for (const auto& one : cases) running.push_back(std::async(std::launch::async, check, one));
  for (auto& job : running) job.get();
}

inline std::string stderr_of(const std::vector<Outcome>& pes) {
  std::string all;
  for (const Outcome& pe : pes) all += pe.err;
  return all;
}

/// Expects `reporter` alone to print more than one line, with `details` below the first.
inline void expect_reported_once(const std::vector<Outcome>& pes, int reporter,
                                 const std::string& details) {
  for (int pe = 0; const Outcome& outcome : pes) {
    if (pe++ == reporter) {
      EXPECT_THAT(outcome.err, ::testing::ContainsRegex("\n    [^\n]*" + details));
    } else if (outcome.status != 128 + SIGKILL) {
      EXPECT_EQ(occurrences(outcome.err, "\n"), 1) << outcome;
    }
  }
}

}  // namespace warpshmem::testing
