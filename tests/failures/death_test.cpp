// PEs that are killed.
#include <unistd.h>

#include <filesystem>
#include <set>

#include "runtime/base/deadline.h"
#include "runtime/base/log.h"
#include "tests/failures/faults.h"

namespace warpshmem::testing {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

TEST(Death, InACollectiveEndsTheOthersAndNamesTheirCall) {
  for (const Variables& route : {Variables{}, kByTcp}) {
    const auto pes = steps("barrier|pause die|malloc", route).run();
    const std::string gone = concat("PE 1 on ", host_name(), " is gone");
    expect_exit(pes[0], 1, {gone, "(this PE was in nvshmem_barrier_all)"});
    expect_exit(pes[1], 128 + SIGKILL);
    expect_exit(pes[2], 1, {gone, "(this PE was in nvshmem_malloc)"});
    expect_reported_once(pes, 0, "dmesg");
  }
  const auto pes = steps("pause die|bulk_sum|").run();
  expect_exit(pes[1], 1, {"PE 0 on ", "is gone", "was in nvshmem_long_sum_reduce"});
  expect_exit(pes[2], 1, {"PE 0 on ", "is gone", "was in nvshmem_finalize"});
  expect_reported_once(pes, 1, "dmesg");
}

std::set<std::string> shared_memory_files() {
  std::set<std::string> names;
  for (const auto& file : std::filesystem::directory_iterator("/dev/shm")) {
    if (file.path().filename().string().starts_with("warpshmem")) names.insert(file.path());
  }
  return names;
}

/// The files that have come since `before` and stay.
std::set<std::string> stray_files(const std::set<std::string>& before) {
  std::set<std::string> strays = shared_memory_files();
  for (const Deadline deadline = Deadline::after(Seconds(5)); !deadline.passed(); usleep(10'000)) {
    std::erase_if(strays, [&](const std::string& name) {
      return before.contains(name) || !std::filesystem::exists(name);
    });
    if (strays.empty()) break;
  }
  return strays;
}

/// Kills PE 1 before each of its messages after the first, and gives what PE 0 has printed.
std::string kill_at_each_message(const Variables& variables) {
  std::string printed;
  for (int message = 1; message < 100; ++message) {
    SCOPED_TRACE(message);
    const std::set<std::string> files = shared_memory_files();
    const Job job{3, {"mortal"}, variables, {{"DIE_AT", concat(message)}}, On::cpu_with_saboteur};
    const auto pes = job.run();
    EXPECT_THAT(stray_files(files), IsEmpty());
    if (pes[1].status == 0) return printed;
    expect_exit(pes[1], 128 + SIGKILL);
    // The count cannot tell which message that was: a shared-memory allgather sends none.
    const bool has_finalized = occurrences(pes[1].out, "only the farewell is unsent") != 0;
    for (const int pe : {0, 2}) {
      if (has_finalized && pes[pe].status == 0) continue;
      expect_exit(pes[pe], 1, {concat("PE 1 on ", host_name(), " is gone")});
      EXPECT_EQ(occurrences(pes[pe].err, "warpshmem error"), 1) << pes[pe];
    }
    printed += pes[0].err;
  }
  ADD_FAILURE() << "PE 1 never got through";
  return printed;
}

TEST(Death, AtEachPhaseOfInitAllocationAndFinalizeIsNamedAndLeavesNothing) {
  const std::string printed = kill_at_each_message({});
  EXPECT_GE(occurrences(printed, "warpshmem error"), 15) << printed;
  EXPECT_THAT(printed,
              ContainsRegex("was in init .settings.*was in init .heap.*was in init .routes"));
}

TEST(Death, AtEachPhaseOfTheProxysInitIsNamedAndLeavesNoFile) {
  EXPECT_THAT(kill_at_each_message(kByShm), ContainsRegex("was in init .testing libfabric"));
}

TEST(Death, AtEachPhaseOfIbgdasInitIsNamed) {
  if (std::getenv("NIC_MODEL_FABRIC") == nullptr) GTEST_SKIP() << "run it under with-nic-model";
  const Variables by_ibgda = {{"NVSHMEM_DISABLE_P2P", "1"}, {"NVSHMEM_IB_ENABLE_IBGDA", "1"}};
  const std::string printed = kill_at_each_message(by_ibgda);
  EXPECT_THAT(printed, ContainsRegex("was in init .opening the NICs.*was in init .testing the"));
  EXPECT_THAT(printed, Not(HasSubstr("warpshmem warning")));
}

}  // namespace
}  // namespace warpshmem::testing
