#include <csignal>

#include "tests/job/jobs.h"

namespace warpshmem::testing {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

Job by_proxy(int pes, std::vector<std::string> scenarios, Variables variables = {}) {
  variables.emplace("NVSHMEM_DISABLE_P2P", "1");
  return {pes, std::move(scenarios), std::move(variables)};
}

std::string log_of(Job job) {
  job.variables.emplace("NVSHMEM_DEBUG", "INFO");
  return job.expect_success().front().err;
}

TEST(Proxy, TheSwitchUnmapsPeersAndEachRouteIsLoggedWithItsReason) {
  const std::string log = log_of(by_proxy(3, {"unmapped"}));
  EXPECT_THAT(log, ContainsRegex(
                       "route to PEs 1-2: data by proxy, atomics by proxy .*NVSHMEM_DISABLE_P2P"));
  EXPECT_THAT(log, HasSubstr("route to PE 0: data by p2p, atomics by proxy"));
}

TEST(Proxy, AJobThatP2pServesStartsNone) {
  EXPECT_THAT(log_of({2, {"large_transfers"}}), Not(HasSubstr("transport proxy")));
}

TEST(Proxy, LargeTransfersGoDirectUnlessToldOtherwise) {
  for (const char* provider : {"tcp", "shm", " TCP;ofi_rxm "}) {
    Job job = by_proxy(2, {"large_transfers"}, {{"NVSHMEM_LIBFABRIC_PROVIDER", provider}});
    EXPECT_THAT(log_of(job), HasSubstr("moved 2097152 bytes direct")) << provider;
    job.variables["WARPSHMEM_PROXY_PATH"] = "staged";
    EXPECT_THAT(log_of(job), HasSubstr("moved 0 bytes direct")) << provider;
  }
}

TEST(Proxy, ServesAHeapThatGrowsAndJobsThatFollowEachOther) {
  by_proxy(3, {"growth", "cycles", "no_finalize"}).expect_success();
}

TEST(Proxy, StandsInForTheTransportsOfJobScripts) {
  for (const char* name : {"ibrc", "ibdevx", "UCX"}) {
    by_proxy(2, {"unmapped"}, {{"NVSHMEM_REMOTE_TRANSPORT", name}}).expect_success();
  }
}

TEST(Proxy, WhenItIsOffOrHasNoDeviceInitSaysSo) {
  by_proxy(2, {"unmapped"}, {{"NVSHMEM_REMOTE_TRANSPORT", "none"}})
      .expect_failure({"no transport reaches PE", "NVSHMEM_REMOTE_TRANSPORT is none"});
  by_proxy(2, {"unmapped"}, {{"NVSHMEM_LIBFABRIC_PROVIDER", "pigeon"}})
      .expect_failure({"no device for pigeon", "can name", "tcp"});
}

// Each PE is a node, in whose own mount namespace sysfs shows a port that libfabric cannot open.
TEST(Proxy, WarnsWhenItTakesTcpBetweenHostsWithRdmaPortsUnlessThatWasNamed) {
  if (run({{AS_NODE, "1", "true"}, {{"WARPSHMEM_RANK", "0"}}}).status != 0) {
    GTEST_SKIP() << "no mount namespaces";
  }
  constexpr const char* kWithFakePort =
      "port=/sys/class/infiniband/mlx5_7/ports/1; mount -t tmpfs none /sys/class; "
      "mkdir -p $port; echo '4: ACTIVE' >$port/state; exec \"$@\"";
  for (const std::string provider : {"auto", "tcp"}) {
    Command command =
        Job{2, {"large_transfers"}, {{"NVSHMEM_LIBFABRIC_PROVIDER", provider}}}.command();
    command.arguments.insert(
        command.arguments.begin(),
        {beside_test("warpshmem-run"), "-n", "2", AS_NODE, "1", "sh", "-ec", kWithFakePort, "sh"});
    const Outcome outcome = run(command);
    expect_exit(outcome, 0);
    EXPECT_EQ(
        occurrences(outcome.err, "over tcp, although the host has active RDMA ports (mlx5_7)"),
        provider == "auto" ? 1 : 0)
        << outcome;
  }
}

TEST(HostileFabric, AProviderThatDeliversNothingGivesWayToTheNext) {
  const std::string log = log_of(by_proxy(2, {"unmapped"},
                                          {{"LD_LIBRARY_PATH", beside_test("hostile")},
                                           {"HOSTILE_FABRIC_MUTE", "shm"},
                                           {"WARPSHMEM_TIMEOUT", "6"}}));
  EXPECT_THAT(
      log,
      ContainsRegex("falls back to libfabric's provider tcp.*did not answer over shm within 6 s"));
}

TEST(HostileFabric, AFailureOnOnePeEndsTheTrialOfAllAtOnce) {
  Job job = by_proxy(3, {"large_transfers"}, {{"LD_LIBRARY_PATH", beside_test("hostile")}});
  job.on_pe_1 = {{"HOSTILE_FABRIC_NO_RMA", "1"}};
  job.variables["HOSTILE_FABRIC_MUTE_RMA"] = "1";
  EXPECT_THAT(log_of(job), ContainsRegex("stages all transfers: PE 1 .*remote access error"));
}

TEST(HostileFabric, AProviderWhoseRmaFailsIsKeptAndStages) {
  for (const std::string provider : {"tcp", "shm"}) {
    const std::string log = log_of(by_proxy(2, {"large_transfers"},
                                            {{"LD_LIBRARY_PATH", beside_test("hostile")},
                                             {"HOSTILE_FABRIC_NO_RMA", "1"},
                                             {"NVSHMEM_LIBFABRIC_PROVIDER", provider}}));
    EXPECT_THAT(log, ContainsRegex("the proxy stages all transfers: .*remote access error"));
    EXPECT_THAT(log, ContainsRegex("libfabric " + provider + ".*staged since RMA failed its test"));
    EXPECT_THAT(log, HasSubstr("moved 0 bytes direct"));
  }
}

TEST(HostileFabric, WritesThatAreLostInSilenceFailTheTrial) {
  const std::string log = log_of(
      by_proxy(2, {"large_transfers"},
               {{"LD_LIBRARY_PATH", beside_test("hostile")}, {"HOSTILE_FABRIC_LOST_WRITES", "1"}}));
  EXPECT_THAT(log,
              ContainsRegex("stages all transfers: .*what RMA wrote to PE . came back changed"));
  EXPECT_THAT(log, HasSubstr("moved 0 bytes direct"));
}

TEST(HostileFabric, EachPeTakesItsShareOfTheNicsThatTheListAllows) {
  Job job = by_proxy(2, {"large_transfers"},
                     {{"LD_LIBRARY_PATH", beside_test("hostile")},
                      {"HOSTILE_FABRIC_VERBS", "6"},
                      {"NVSHMEM_HCA_LIST", "^mlx5_0"},
                      {"NVSHMEM_IB_TRAFFIC_CLASS", "106"}});
  const std::string log = log_of(job);
  EXPECT_THAT(log, ContainsRegex("libfabric verbs.* on mlx5_1, mlx5_2, direct"));
  EXPECT_THAT(log, HasSubstr("moved 2097152 bytes direct"));
  EXPECT_THAT(log, ContainsRegex("for PE 0 on .*cannot apply NVSHMEM_IB_TRAFFIC_CLASS"));
  job.on_pe_1 = {{"NVSHMEM_LIBFABRIC_MAX_NIC_PER_PE", "1"}};
  EXPECT_THAT(log_of(job), HasSubstr("moved 2097152 bytes direct"));
}

TEST(HostileFabric, ABufferOutsideTheHeapGoesDirectOnlyWhileItIsRegistered) {
  const Job job =
      by_proxy(2, {"registered_buffer"},
               {{"LD_LIBRARY_PATH", beside_test("hostile")}, {"HOSTILE_FABRIC_VERBS", "4"}});
  EXPECT_THAT(log_of(job), HasSubstr("moved 2097152 bytes direct"));
}

TEST(Proxy, WorkersServeBothPathsAndSleepWhenIdle) {
  for (const char* path : {"auto", "staged"}) {
    const Job job = by_proxy(2, {"large_transfers", "growth"},
                             {{"NVSHMEM_LIBFABRIC_PROVIDER", "tcp"},
                              {"WARPSHMEM_PROXY_WORKERS", "2"},
                              {"WARPSHMEM_PROXY_PATH", path}});
    EXPECT_THAT(log_of(job), HasSubstr("on lo with 2 workers")) << path;
  }
  const Variables workers = {{"NVSHMEM_LIBFABRIC_PROVIDER", "tcp"},
                             {"WARPSHMEM_PROXY_WORKERS", "4"}};
  for (const Outcome& pe : by_proxy(2, {"idle"}, workers).expect_success()) {
    EXPECT_LT(std::stod(pe.out), 0.2);
  }
}

TEST(Proxy, BacksOffWhenIdleAndComesBack) {
  // A polling thread would take half a core or more, however busy the machine is.
  for (const Outcome& pe : by_proxy(2, {"idle"}).expect_success()) {
    EXPECT_LT(std::stod(pe.out), 0.2);
  }
}

TEST(Proxy, AFrozenPeerIsWaitedForPastTheTimeout) {
  by_proxy(2, {"frozen_peer"}, {{"WARPSHMEM_TIMEOUT", "2"}}).expect_success();
}

TEST(Proxy, ADeathInMidTrafficEndsTheOthers) {
  for (const char* provider : {"tcp", "shm"}) {
    const auto pes =
        by_proxy(3, {"death_in_traffic"}, {{"NVSHMEM_LIBFABRIC_PROVIDER", provider}}).run();
    expect_exit(pes[0], 1, {"PE 1 on ", "is gone"});
    expect_exit(pes[1], 128 + SIGKILL);
    expect_exit(pes[2], 1, {"PE 1 on ", "is gone"});
  }
}

}  // namespace
}  // namespace warpshmem::testing
