// Routes that cannot be made, and traffic under hard conditions.
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "runtime/base/log.h"
#include "tests/failures/faults.h"

namespace warpshmem::testing {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

TEST(NoRoute, AnAbsentInterfaceIsNamedWithThoseSeenAndUnderNoProvider) {
  const Job job{2,
                {"plain"},
                {{"NVSHMEM_DISABLE_P2P", "1"}, {"NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME", "pigeon0"}}};
  const auto pes =
      job.expect_failure({"IFNAME=pigeon0 leaves no usable", "lo (127.0.0.1) is not selected"});
  EXPECT_THAT(stderr_of(pes), Not(ContainsRegex("efa|cxi|verbs|shm:|tcp")));
}

TEST(NoRoute, EachTransportSaysWhyAndWhatToChange) {
  const Job job{3, {"plain"}, {{"NVSHMEM_DISABLE_P2P", "1"}, {"NVSHMEM_REMOTE_TRANSPORT", "none"}}};
  job.expect_failure({"PE 0 on ", "init (routes): no transport reaches PE 1 on ",
                      "p2p: NVSHMEM_DISABLE_P2P is set",
                      "ibgda: NVSHMEM_IB_ENABLE_IBGDA is not set",
                      "proxy: NVSHMEM_REMOTE_TRANSPORT is none; unset it"});
}

TEST(LocalStep, AProviderThatOnePeLacksIsNamedByAll) {
  Job{3, {"plain"}, kByTcp, {{"FI_PROVIDER", "shm"}}}.expect_failure(
      {concat("tcp: PE 1 on ", host_name()), "no device there; libfabric offers shm"});
}

TEST(LocalStep, ALibraryThatOnePeCannotLoadIsNamedByAllUnderNoProvider) {
  const std::filesystem::path folder = concat(::testing::TempDir(), "warpshmem-lib-", getpid());
  std::filesystem::create_directory(folder);
  std::ofstream(folder / "libfabric.so.1") << "cut short";
  const Job job{3, {"plain"}, {{"NVSHMEM_DISABLE_P2P", "1"}}, {{"LD_LIBRARY_PATH", folder}}};
  job.expect_failure({"proxy: PE 1 on ", "libfabric.so.1: file too short", "install libfabric"});
  std::filesystem::remove_all(folder);
}

TEST(LocalStep, AMappingThatFailsMovesBothEndsToTheProxyWithOneWarning) {
  const Job job{
      3, {"unmappable"}, {{"NVSHMEM_LIBFABRIC_PROVIDER", "shm"}}, {}, On::cpu_with_saboteur};
  const auto pes = job.expect_success();
  EXPECT_THAT(pes[0].out, HasSubstr("self\nproxy\np2p\n"));
  EXPECT_THAT(pes[1].out, HasSubstr("proxy\nself\nproxy\n"));
  EXPECT_THAT(pes[2].out, HasSubstr("p2p\nproxy\nself\n"));
  EXPECT_THAT(pes[0].err, ContainsRegex("warning.*fall back from P2P.*PE 1 on .*cannot map the "
                                        "heap of PE .*Permission denied"));
  EXPECT_EQ(occurrences(stderr_of(pes), "\n"), 1) << pes[0];
}

TEST(Traffic, CompletesWhileTheTargetSleepsOrComputes) {
  const Job jobs[] = {{2, {"sleeping_target"}},
                      {2, {"sleeping_target"}, kByTcp},
                      {2, {"computing_target"}, kByShm}};
  all_at_once(jobs, [](const Job& job) { EXPECT_EQ(stderr_of(job.expect_success()), ""); });
}

TEST(Traffic, FromTheStackAndBeyondTheQueuesDepthLosesNothing) {
  all_at_once(kRoutes, [](const Variables& route) {
    const Job job{2, {"flood"}, with(route, {{"WARPSHMEM_PROXY_DEPTH", "8"}})};
    EXPECT_EQ(stderr_of(job.expect_success()), "");
  });
}

TEST(Traffic, GoesOnPastUnknownClientsAtTheProxysSocket) {
  EXPECT_EQ(stderr_of(Job{2, {"unknown_clients"}, kByTcp}.expect_success()), "");
}

}  // namespace
}  // namespace warpshmem::testing
