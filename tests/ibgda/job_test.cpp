// Whole jobs under the NIC model: set-up, fallback and failures.
#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <set>
#include <span>
#include <sstream>

#include "runtime/base/text.h"
#include "tests/support/process.h"

namespace warpshmem::testing {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;
using Variables = std::map<std::string, std::string>;

constexpr const char* kWarning = "IBGDA cannot be used, so all PEs fall back to the proxy";

std::string beside_test(const std::string& program) {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path() / program;
}

struct Job {
  Variables variables = {};
  std::string on_pe_1 = {};  ///< assignments, as a shell takes them
  std::vector<std::string> program = {"ibgda_pe", "greeting"};
  int pes = 2;
  int pes_per_node = 0;  ///< 0 keeps them on one node, with P2P off

  [[nodiscard]] Outcome run() const {
    Command command = {
        {beside_test("with-nic-model"), beside_test("warpshmem-run"), "-n", concat(pes), "sh", "-c",
         concat("[ $WARPSHMEM_RANK != 1 ] || export _=_ ", on_pe_1, "; exec \"$@\""), "sh"},
        variables};
    if (pes_per_node != 0) {
      command.arguments.insert(command.arguments.end(), {AS_NODE, concat(pes_per_node)});
      command.environment.insert({"NVSHMEM_DISABLE_P2P", "0"});
    }
    command.arguments.push_back(beside_test(program[0]));
    command.arguments.insert(command.arguments.end(), program.begin() + 1, program.end());
    command.environment.insert({{"WARPSHMEM_BACKEND", "cpu"},
                                {"NVSHMEM_DISABLE_P2P", "1"},
                                {"NVSHMEM_IB_ENABLE_IBGDA", "1"},
                                {"NVSHMEM_LIBFABRIC_PROVIDER", "shm"},
                                {"NVSHMEM_DEBUG", "INFO"}});
    return testing::run(command);
  }

  /// Each gives the log.
  std::string expect_success() const {
    const Outcome outcome = run();
    EXPECT_EQ(outcome.status, 0) << outcome;
    EXPECT_GE(occurrences(outcome.out, "done\n"), pes) << outcome;
    return outcome.err;
  }
  std::string expect_ibgda() const {
    std::string log = expect_success();
    EXPECT_THAT(log, HasSubstr("data by ibgda"));
    EXPECT_THAT(log, Not(HasSubstr("proxy")));
    return log;
  }
  void expect_fallback(const std::string& reason) const {
    judge_fallback(expect_success(), reason);
  }

  void judge_fallback(const std::string& log, const std::string& reason) const {
    EXPECT_EQ(occurrences(log, "warpshmem warning"), 1) << log;
    EXPECT_THAT(log, ContainsRegex(concat(kWarning, "[^\n]*", reason)));
    EXPECT_EQ(occurrences(log, "data by proxy"), pes) << log;
  }

  void expect_failure(const std::string& reason) const {
    const Outcome outcome = run();
    EXPECT_EQ(outcome.status, 1) << outcome;
    EXPECT_LT(outcome.seconds, 15) << outcome;
    EXPECT_THAT(outcome.err, ContainsRegex(concat("warpshmem error[^\n]*", reason)));
  }
};

Job scenario(const char* name, Variables variables, int pes = 2) {
  return {std::move(variables), "", {"ibgda_pe", name}, pes};
}

bool can_make_nodes() {
  return testing::run({{AS_NODE, "1", "true"}, {{"WARPSHMEM_RANK", "0"}}}).status == 0;
}

/// The model's counts for each process, such as "wqes".
class Report {
 public:
  Report() = default;
  Report(const Report&) = delete;
  Report& operator=(const Report&) = delete;
  ~Report() { std::filesystem::remove(path_); }

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] long most(const std::string& name) const {
    long most = -1;
    std::ifstream file(path_);
    for (std::string word; file >> word;) {
      if (word.starts_with(name + "="))
        most = std::max(most, std::stol(word.substr(name.size() + 1)));
    }
    return most;
  }

 private:
  std::string path_ = concat(::testing::TempDir(), "ibgda-report-", getpid());
};

TEST(Ibgda, IsOffByDefaultAndUnusedWhereP2pServesAll) {
  EXPECT_THAT(Job(Variables{{"NVSHMEM_IB_ENABLE_IBGDA", "0"}}).expect_success(),
              Not(HasSubstr("transport ibgda")));
  const std::string log =
      Job(Variables{{"NVSHMEM_DISABLE_P2P", "0"}, {"NIC_MODEL_NICS", "none"}}).expect_success();
  EXPECT_THAT(log, Not(HasSubstr("warning")));
}

TEST(Ibgda, WhenRequiredIsTestedButLeavesP2pItsRoutes) {
  const std::string log =
      Job(Variables{{"NVSHMEM_DISABLE_P2P", "0"}, {"WARPSHMEM_REQUIRE_IBGDA", "1"}})
          .expect_success();
  EXPECT_THAT(log, HasSubstr("transport ibgda: mlx5_0:1"));
  EXPECT_THAT(log, Not(HasSubstr("by ibgda")));
}

TEST(Ibgda, ConnectsOverEachKindOfPort) {
  const Variables kinds = {{"ib", "mlx5_0:1 (InfiniBand, GID 0)"},
                           {"ib-grh", "mlx5_0:1 (InfiniBand, GID 0)"},
                           {"roce", "mlx5_0:1 (RoCE v2, IPv4, GID 3)"},
                           {"roce-ipv6", "mlx5_0:1 (RoCE v2, IPv6, GID 6)"},
                           {"roce,ib+down,ib", "mlx5_2:1 (InfiniBand"}};
  for (const auto& [nics, description] : kinds) {
    const Job job = {
        {{"NIC_MODEL_NICS", nics}, {"NVSHMEM_IB_SL", "3"}, {"NVSHMEM_IB_TRAFFIC_CLASS", "106"}},
        "NIC_MODEL_MTU=1024"};
    EXPECT_EQ(occurrences(job.expect_ibgda(), description), 2) << nics;
  }
}

TEST(Ibgda, ResendsAsTheSettingsSay) {
  const Job job = {{{"NVSHMEM_IB_TIMEOUT", "14"}, {"NVSHMEM_IB_RETRY_CNT", "3"}},
                   "NIC_MODEL_TRACE=1"};
  const std::string log = job.expect_ibgda();
  EXPECT_GT(occurrences(log, "ack_timeout = 14"), 0);
  EXPECT_GT(occurrences(log, "retry_count = 3"), 0);
}

// The values are those that Linux gives a verbs queue pair with the same attributes.
TEST(Ibgda, SetsTheFieldsThatOnlyANetworkHeeds) {
  const std::map<std::string, std::set<std::string>> kinds = {
      {"ib", {"sl = 11"}},
      {"ib-grh", {"sl = 11", "tclass = 106"}},
      {"roce", {"eth_prio = 3", "dscp = 26"}}};
  for (auto [nics, expected] : kinds) {
    expected.insert({"log_ack_req_freq = 8", "retry_count = 7", "ack_timeout = 20"});
    const Job job = {
        {{"NIC_MODEL_NICS", nics}, {"NVSHMEM_IB_SL", "11"}, {"NVSHMEM_IB_TRAFFIC_CLASS", "106"}},
        "NIC_MODEL_TRACE=1"};
    constexpr std::string_view kPrefix = "nic-model: field: ";
    std::istringstream log(job.expect_ibgda());
    std::set<std::string> found;
    for (std::string line; std::getline(log, line);) {
      if (!line.starts_with(kPrefix)) continue;
      found.insert(line.substr(0, line.find(" (process")).substr(kPrefix.size()));
    }
    EXPECT_EQ(found, expected) << nics;
  }
}

TEST(Ibgda, FollowsItsSettings) {
  const Job job = {{{"NIC_MODEL_NICS", "roce,roce,roce"},
                    {"NVSHMEM_HCA_PE_MAPPING", "mlx5_2:1:1,mlx5_0:1:1"},
                    {"NVSHMEM_IB_GID_INDEX", "6"},
                    {"NVSHMEM_IBGDA_NUM_RC_PER_PE", "5"},
                    {"NVSHMEM_QP_DEPTH", "100"},
                    {"NVSHMEM_IBGDA_NIC_HANDLER", "CPU"}}};
  const std::string log = job.expect_ibgda();
  EXPECT_THAT(log, ContainsRegex("PE 0[^\n]*mlx5_2:1 .RoCE v2, IPv6, GID 6.[^\n]*5 x 128"));
  EXPECT_THAT(log, ContainsRegex("PE 1[^\n]*mlx5_0:1[^\n]*a CPU thread rings"));
}

TEST(Ibgda, CopesWithLesserNics) {
  Job(Variables{{"NIC_MODEL_ATOMIC_REPLY", "big"}}).expect_ibgda();
  Job(Variables{{"NIC_MODEL_UAR_TYPES", "nc"}}).expect_ibgda();
  Job(Variables{{"NIC_MODEL_UARS", "1"}}).expect_ibgda();
}

TEST(Ibgda, SplitsTransfersWhereEitherChunkEnds) {
  scenario("chunks", {{"NVSHMEM_CUMEM_GRANULARITY", "2M"}}).expect_ibgda();
}

TEST(Ibgda, MovesARegisteredBufferInOneRequestWhileThereAreKeys) {
  const Report report;
  const std::string log = scenario("registered", {{"NIC_MODEL_REPORT", report.path()},
                                                  {"NIC_MODEL_NICS", "ib,ib"},
                                                  {"WARPSHMEM_IBGDA_NICS_PER_PE", "2"}})
                              .expect_ibgda();
  EXPECT_GT(report.most("wqes"), 0);
  EXPECT_LT(report.most("wqes"), 200);
  EXPECT_EQ(occurrences(log, "all 63 keys are in use"), 2 * 3);
}

TEST(Ibgda, ServesAHeapThatGrowsAndJobsThatFollowEachOther) {
  Job({}, "", {"job_pe_cpu", "growth", "cycles", "no_finalize"}, 3).expect_ibgda();
}

TEST(Ibgda, GoesThroughSeveralWrapsOfItsIndices) {
  for (const char* handler : {"auto", "cpu"}) {
    const Report report;
    scenario("wraps", {{"NVSHMEM_IBGDA_NUM_RC_PER_PE", "1"},
                       {"NVSHMEM_IBGDA_NIC_HANDLER", handler},
                       {"NIC_MODEL_HOSTILITY", "1"},
                       {"NIC_MODEL_REPORT", report.path()}})
        .expect_ibgda();
    EXPECT_GT(report.most("wqes"), 160'000);
  }
}

TEST(Ibgda, DeferredPutsShareDoorbellsAndHoldNothingElseBack) {
  const Report report;
  scenario("deferred", {{"NIC_MODEL_REPORT", report.path()}}).expect_ibgda();
  EXPECT_GT(report.most("wqes") - report.most("doorbells"), 360);
  for (const char* depth : {"8", "1024"}) {
    scenario("mixed", Variables{{"NVSHMEM_QP_DEPTH", depth}}).expect_ibgda();
  }
}

TEST(Ibgda, WorksOnANicWithARealTimeClock) {
  for (const char* nics : {"ib", "roce"}) {
    scenario("greeting", Variables{{"NIC_MODEL_CLOCK", "real-time"}, {"NIC_MODEL_NICS", nics}})
        .expect_ibgda();
  }
}

TEST(Ibgda, ThreadsTakeTurnsOnOneTinyRing) {
  scenario("crowd", Variables{{"NVSHMEM_IBGDA_NUM_RC_PER_PE", "1"}, {"NVSHMEM_QP_DEPTH", "8"}})
      .expect_ibgda();
}

TEST(Ibgda, KeepsOrderAcrossQueuePairsAndNicsWithATinyRing) {
  const std::string log = scenario("messages", {{"NIC_MODEL_NICS", "ib,ib"},
                                                {"NIC_MODEL_HOSTILITY", "50"},
                                                {"NIC_MODEL_DELAY_US", "2000"},
                                                {"WARPSHMEM_IBGDA_NICS_PER_PE", "2"},
                                                {"NVSHMEM_IBGDA_NUM_RC_PER_PE", "4"},
                                                {"NVSHMEM_QP_DEPTH", "8"}})
                              .expect_ibgda();
  EXPECT_THAT(log, ContainsRegex("mlx5_.:1 [^;]*, mlx5_.:1 [^;]*; host threads have 4 x 8"));
}

/// Half of all stores stay on the PCI bus for far longer than a flag takes to come another way.
Variables slow_bus(int nics) {
  return {{"NIC_MODEL_NICS", "ib,ib"},
          {"WARPSHMEM_IBGDA_NICS_PER_PE", concat(nics)},
          {"NIC_MODEL_HOSTILITY", "50"},
          {"NIC_MODEL_BUS_US", "20000"}};
}

TEST(Ibgda, AFlagByAnotherNicVouchesForWhatAQuietOrAFenceCovered) {
  scenario("other_nic", slow_bus(2)).expect_ibgda();
}

TEST(Ibgda, AFlagThatAThirdPePassesOnByP2pVouchesForWhatAQuietCovered) {
  if (!can_make_nodes()) GTEST_SKIP() << "it needs a mount namespace";
  Job(slow_bus(1), "", {"ibgda_pe", "third_pe"}, 4, 2).expect_ibgda();
}

TEST(Ibgda, NoAddUndoesASetByAnotherNicOrByP2p) {
  Variables variables = slow_bus(2);
  variables["NIC_MODEL_BUS_US"] = "1000";
  scenario("set_against_adds", variables).expect_ibgda();
  if (!can_make_nodes()) GTEST_SKIP() << "P2P beside IBGDA needs a mount namespace";
  Job(variables, "", {"ibgda_pe", "set_against_adds"}, 3, 2).expect_ibgda();
}

TEST(Ibgda, AGetByAnotherNicOrByP2pSeesAFetchingAtomic) {
  scenario("get_after_fetch_add", slow_bus(2)).expect_ibgda();
  if (!can_make_nodes()) GTEST_SKIP() << "P2P beside IBGDA needs a mount namespace";
  Job(slow_bus(1), "", {"ibgda_pe", "get_after_fetch_add"}, 3, 2).expect_ibgda();
}

TEST(Ibgda, ASyncSurvivesTheNextOnesFlagPassingItsOwn) {
  scenario("syncs", {{"NIC_MODEL_HOSTILITY", "20"}, {"NIC_MODEL_DELAY_US", "5000"}}).expect_ibgda();
}

TEST(Ibgda, AQuietReadsOnlyWhereAPairHasWritten) {
  const Report report;
  scenario("quiets", {{"NIC_MODEL_REPORT", report.path()}}).expect_ibgda();
  // A put, its flush and a get in each of 300 rounds, beside the self-test.
  EXPECT_THAT(report.most("wqes"), ::testing::AllOf(::testing::Gt(900), ::testing::Lt(1000)));
}

// Its fifty requests take half a minute.
TEST(Ibgda, TheSelfTestWaitsForASlowNicAsTheTimeoutAllows) {
  const Outcome outcome =
      Job({{"WARPSHMEM_REQUIRE_IBGDA", "1"}}, "NIC_MODEL_HOSTILITY=100 NIC_MODEL_DELAY_US=500000")
          .run();
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_GT(outcome.seconds, 20) << outcome;
}

TEST(Ibgda, QuietFindsItsPairsWhenSeveralShareABit) {
  scenario("messages",
           {{"NVSHMEM_IBGDA_NUM_RC_PER_PE", "701"},
            {"NVSHMEM_QP_DEPTH", "8"},
            {"NIC_MODEL_HOSTILITY", "50"},
            {"NIC_MODEL_DELAY_US", "2000"}},
           3)
      .expect_ibgda();
}

TEST(Ibgda, AnErrorCompletionEndsTheJobThoughNobodyPollsForIt) {
  Job job = scenario("ping_pong", {});
  job.on_pe_1 = "NIC_MODEL_ERROR_AT=300:0x13";
  // The peer's pair fails too. Once the cause is overwritten, either PE may be first to report.
  job.expect_failure(
      "ibgda: a request of the host through mlx5_0:1 to PE "
      "(0 on [^\n]* failed: its remote address|[01] on [^\n]* failed: an earlier one had failed)");
}

TEST(Ibgda, ADeathInMidTrafficIsNamedBeforeTheBrokenLink) {
  const Outcome outcome = Job({}, "", {"job_pe_cpu", "death_in_traffic"}, 3).run();
  EXPECT_LT(outcome.seconds, 15) << outcome;
  EXPECT_NE(outcome.status, 0) << outcome;
  for (const int pe : {0, 2}) {
    EXPECT_THAT(outcome.err,
                ContainsRegex(concat("error .PE ", pe, "[^\n]*PE 1 on [^ ]* is gone")));
  }
  EXPECT_THAT(outcome.err, Not(HasSubstr("ibgda: a request")));
}

struct Obstacle {
  const char* nics;
  const char* on_pe_1;
  const char* reason;
};

constexpr Obstacle kNoDevice = {"none", "", "has no RDMA device"};
constexpr Obstacle kWrongAtomics = {"ib", "NIC_MODEL_ATOMIC_REPLY=lying",
                                    "self-test failed at an atomic fetch of 8 bytes.*it gave"};

constexpr Obstacle kCommonObstacles[] = {
    {"ib", "NVSHMEM_HCA_LIST=mlx5_9", "PE 1 on .*NVSHMEM_HCA_LIST leaves it out"},
    {"ib,roce", "NVSHMEM_HCA_LIST=mlx5_1",
     "one port is InfiniBand and the other Ethernet.*PE 0 has mlx5_0:1 .InfiniBand, GID 0.; "
     "PE 1 has mlx5_1:1 .RoCE v2, IPv4, GID 3."},
    {"roce", "NVSHMEM_IB_GID_INDEX=6",
     "IPv4 address and the other IPv6.*PE 0 has mlx5_0:1 .RoCE v2, IPv4, GID 3.; "
     "PE 1 has mlx5_0:1 .RoCE v2, IPv6, GID 6."},
    kWrongAtomics};

constexpr Obstacle kOtherObstacles[] = {
    kNoDevice,
    {"ib+down", "", "mlx5_0:1: the port is not active"},
    {"roce-v1", "", "no RoCE v2 address"},
    {"roce", "NVSHMEM_IB_GID_INDEX=2", "is no RoCE v2 address of the port; those are at 1, 3, 6"},
    {"ib", "NIC_MODEL_DEVX=0", "opening it for DevX"},
    {"ib", "NIC_MODEL_UAR_TYPES=none", "getting a doorbell"},
    {"ib", "NIC_MODEL_ATOMICS=standard", "lacks masked atomics"},
    {"ib", "NIC_MODEL_DROP_AT=3", "self-test failed at a write.*other bytes"},
    {"ib", "NIC_MODEL_DROP_AT=5", "self-test failed at an inline write.*other bytes"},
    {"ib", "NIC_MODEL_ERROR_AT=9", "self-test failed at .*does not answer.*0x15"},
    {"ib", "NIC_MODEL_MUTE_AT=4 WARPSHMEM_TIMEOUT=4", "at a read.*did not complete within 3 s"}};

void expect_fallbacks(std::span<const Obstacle> obstacles) {
  for (const auto& [nics, on_pe_1, reason] : obstacles) {
    Job(Variables{{"NIC_MODEL_NICS", nics}}, on_pe_1).expect_fallback(reason);
  }
}

TEST(Fallback, AnObstacleOnAnyPeSendsAllToTheProxyWithOneWarning) {
  expect_fallbacks(kCommonObstacles);
}

TEST(Fallback, EveryOtherObstacleDoesSoToo) { expect_fallbacks(kOtherObstacles); }

TEST(Fallback, IsAFailureOfInitWhenIbgdaIsRequired) {
  for (const Obstacle& obstacle : {kNoDevice, kWrongAtomics}) {
    Job(Variables{{"NIC_MODEL_NICS", obstacle.nics},
                  {"WARPSHMEM_REQUIRE_IBGDA", "1"},
                  {"NVSHMEM_DISABLE_P2P", "0"}},
        obstacle.on_pe_1)
        .expect_failure(concat("WARPSHMEM_REQUIRE_IBGDA is set.*", obstacle.reason));
  }
}

// The model ends a process that leaks an object of the NIC, or destroys them in a wrong order.
TEST(Fallback, FollowsTheFailureOfEachSetUpCall) {
  Job job = {{{"NIC_MODEL_NICS", "roce"},
              {"NVSHMEM_IBGDA_NUM_RC_PER_PE", "1"},
              {"NVSHMEM_IBGDA_NIC_HANDLER", "cpu"}},
             "",
             {"job_pe_cpu", "unmapped"}};
  long calls = 0;
  {
    const Report report;
    job.on_pe_1 = "NIC_MODEL_REPORT=" + report.path();
    job.expect_ibgda();
    calls = report.most("calls");
  }
  long fallbacks = 0;
  // The last call registers the grown heap, after init.
  for (long call = 1; call < calls; ++call) {
    SCOPED_TRACE(call);
    const Report report;
    job.on_pe_1 = concat("NIC_MODEL_FAIL_CALL=", call, " NIC_MODEL_REPORT=", report.path());
    const std::string log = job.expect_success();
    if (occurrences(log, "data by ibgda") != 0) {
      EXPECT_EQ(report.most("failed"), 1);
    } else {
      job.judge_fallback(log, "PE 1 on ");
      ++fallbacks;
    }
  }
  // Only a doorbell has other kinds to take its place.
  EXPECT_GE(fallbacks, calls - 6);
  EXPECT_GT(fallbacks, 20);
}

TEST(Ibgda, ARegistrationThatFailsOnOnePeIsEveryPesReason) {
  const Outcome outcome = Job({{"WARPSHMEM_REQUIRE_IBGDA", "1"}, {"NVSHMEM_DEBUG", "WARN"}},
                              "NIC_MODEL_FAIL_CALL=reg_mr:2")
                              .run();
  EXPECT_EQ(outcome.status, 1) << outcome;
  EXPECT_LT(outcome.seconds, 15) << outcome;
  for (const int pe : {0, 1}) {
    EXPECT_THAT(outcome.err, ContainsRegex(concat("error .PE ", pe,
                                                  "[^\n]*PE 1 on [^\n]* failed in "
                                                  "init[^\n]*the NIC cannot register")));
  }
}

TEST(Ibgda, AChunkThatTheNicRefusesFailsOnlyItsAllocation) {
  const std::string log =
      Job({}, "NIC_MODEL_FAIL_CALL=reg_mr:3", {"ibgda_pe", "refused"}).expect_ibgda();
  EXPECT_THAT(log, HasSubstr("the NIC cannot register"));
}

}  // namespace
}  // namespace warpshmem::testing
