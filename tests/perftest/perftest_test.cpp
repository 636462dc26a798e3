#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>
#include <nlohmann/json.hpp>
#include <set>

#include "runtime/base/text.h"
#include "tests/support/process.h"

namespace warpshmem::testing {
namespace {

namespace fs = std::filesystem;
using Arguments = std::vector<std::string>;
using Json = nlohmann::json;
using ::testing::HasSubstr;
using ::testing::StartsWith;

fs::path programs() { return fs::read_symlink("/proc/self/exe").parent_path(); }

Command perf(int pes, const Arguments& arguments, const std::string& backend = "cpu") {
  Command command = {{programs() / "warpshmem-run", "-n", concat(pes),
                      programs() / "warpshmem-perf", "--time=0.2ms", "--repetitions=2"},
                     {{"WARPSHMEM_BACKEND", backend}}};
  command.arguments.insert(command.arguments.end(), arguments.begin(), arguments.end());
  return command;
}

Outcome run_alone(Arguments arguments) {
  arguments.insert(arguments.begin(), programs() / "warpshmem-perf");
  return run({arguments});
}

/// Sweeps every operation and scope, and gives the operations whose data was right.
std::set<std::string> sweep_everything(int pes, const std::string& backend) {
  Command command =
      perf(pes, {"--size=3,1000,70001", "--window=1,3", "--misalign=0,1", "--grid=3x96", "--json"},
           backend);
  command.deadline_seconds = 100;
  const Outcome outcome = run(command);
  EXPECT_EQ(outcome.status, 0) << outcome;
  std::set<std::string> checked;
  const Json report = Json::parse(outcome.out);
  for (const Json& result : report.at("results")) {
    if (result["check"] == "ok") checked.insert(result["operation"].get<std::string>());
  }
  return checked;
}

std::set<std::string> operations_that_move_data(int pes) {
  std::set<std::string> names = {"put",      "get",        "iput",      "iget",         "p",
                                 "g",        "atomic-add", "fetch-add", "compare-swap", "broadcast",
                                 "fcollect", "alltoall",   "reduce",    "reducescatter"};
  names.insert({"ordinary-put", "ordinary-get", "random-put", "random-p", "put-signal"});
  names.insert({"file-read", "file-save", "file-team-read"});
  names.insert({"window-put", "window-pages", "heap-window-put", "heap-window-pages"});
  if (pes > 1) names.insert("ping-pong");
  return names;
}

TEST(Perftest, ChecksEveryOperationOnTheCpuBackend) {
  for (const int pes : {1, 2, 3}) {
    EXPECT_EQ(sweep_everything(pes, "cpu"), operations_that_move_data(pes)) << pes << " PEs";
  }
}

class GpuPerftest : public ::testing::Test {
  void SetUp() override {
    const Outcome probe = run(perf(1, {"--case=barrier/host"}, "auto"));
    ASSERT_EQ(probe.status, 0) << probe;
    if (occurrences(probe.out, "backend: cpu") != 0) GTEST_SKIP() << "no GPU";
  }
};

TEST_F(GpuPerftest, SkipsTheFloorsOnAllPesAlikeWithoutP2p) {
  Command command =
      perf(2, {"--exact=plain-get/warp/1x32/1KiB,put/memcpy/1KiB,put/host/1KiB"}, "cuda");
  command.arguments.insert(command.arguments.begin() + 3, {"env", "NVSHMEM_DISABLE_P2P=1"});
  const Outcome outcome = run(command);
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.err, HasSubstr("they need P2P: 2"));
}

TEST_F(GpuPerftest, ChecksEveryOperationAndScope) {
  std::set<std::string> expected = operations_that_move_data(3);
  expected.insert({"tma-put", "tma-get", "plain-put", "plain-get", "moe"});
  EXPECT_EQ(sweep_everything(3, "cuda"), expected);
}

TEST(Perftest, FailsWhenTheLibraryMovesWrongData) {
  const std::map<std::string, std::string> faults = {{"short-put", "put"},
                                                     {"long-put", "put"},
                                                     {"get-from-self", "get"},
                                                     {"fetch-new-value", "fetch-add"},
                                                     {"short-reduce", "reduce"}};
  for (const auto& [fault, operation] : faults) {
    Command command = perf(2, {"--op=put,get,fetch-add,reduce", "--size=1K"});
    const fs::path library = programs().parent_path() / "lib/libperftest_faulty_library.so";
    command.arguments.insert(command.arguments.begin() + 3,
                             {"env", "FAULT=" + fault, "LD_PRELOAD=" + library.string(),
                              "ASAN_OPTIONS=verify_asan_link_order=0"});
    const Outcome outcome = run(command);
    EXPECT_EQ(outcome.status, 1) << fault << outcome;
    EXPECT_EQ(occurrences(outcome.out, "WRONG"), 1) << fault << outcome;
    EXPECT_THAT(outcome.err, HasSubstr(": " + operation + "/host/")) << fault;
  }
}

TEST(Perftest, QuickTourSaysWhatItRanOnAndWhatItSkipped) {
  const Outcome outcome = run(perf(2, {"--quick"}));
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, HasSubstr("backend: cpu, PEs: 2, route: p2p"));
  EXPECT_THAT(outcome.out, HasSubstr("put/host/1MiB"));
  EXPECT_THAT(outcome.err, HasSubstr("need a GPU"));
}

TEST(Perftest, FailsWhenNoCaseCanRun) {
  const Outcome outcome = run(perf(1, {"--scope=block"}));
  EXPECT_EQ(outcome.status, 1) << outcome;
  EXPECT_THAT(outcome.err, HasSubstr("need a GPU"));
}

TEST(Perftest, RatesFollowFromTimeSizeAndWindow) {
  const Outcome outcome = run(perf(2, {"--op=put", "--size=1000", "--window=7", "--json"}));
  ASSERT_EQ(outcome.status, 0) << outcome;
  const Json result = Json::parse(outcome.out).at("results").at(0);
  const double microseconds = result["median_us"];
  EXPECT_NEAR(result["gb_per_s"].get<double>() * microseconds, 7, 1e-9);
  EXPECT_NEAR(result["mcalls_per_s"].get<double>() * microseconds, 7, 1e-9);
  EXPECT_LE(result["min_us"].get<double>(), microseconds);
  EXPECT_GE(result["max_us"].get<double>(), microseconds);
}

TEST(Perftest, StartsByUniqueIdAndLeavesItsFolderEmpty) {
  const fs::path folder = fs::temp_directory_path() / concat("perftest rendezvous ", getpid());
  const Outcome outcome = run(perf(3, {"--suite=targets", "--csv", "--rendezvous", folder}));
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, StartsWith("case,operation,scope,"));
  EXPECT_THAT(outcome.out, HasSubstr("\ninit,init,host,"));
  EXPECT_THAT(outcome.out, HasSubstr(",cpu,p2p,3,"));
  EXPECT_TRUE(fs::is_empty(folder));
  fs::remove_all(folder);
}

TEST(Perftest, ListsCasesFromValuesAsPeopleTypeThem) {
  const std::vector<std::pair<Arguments, std::string>> listings = {
      {{"--op", "PUT", "--scope=host", "--size", "1.5kB, 2 MiB"},
       "put/host/1536B\nput/host/2MiB\n"},
      {{"--op=get", "--scope=warp", "--size=1k:3k", "--grid=2X64", "--window=4", "--misalign=1"},
       "get/warp/2x64/1KiBx4+1\nget/warp/2x64/2KiBx4+1\nget/warp/2x64/3KiBx4+1\n"},
      {{"--op=fetch_add", "--op=barrier", "--scope=thread", "--grid=2x8"},
       "fetch-add/thread/2x8/8B\nbarrier/thread/1x1\n"},
      {{"--op=reduce", "--scope=block", "--size=5,8"}, "reduce/block/1x256/8B\n"},
      {{"--exact=sync/stream, PUT/warp/2x64/1kibx4+1", "--exact=init,p/thread/1x1/4B"},
       "sync/stream\nput/warp/2x64/1KiBx4+1\ninit\np/thread/1x1/4B\n"},
      {{"--suite=targets", "--case=barrier,*+1"},
       "put/block/16x512/16MiB+1\nbarrier/block/1x256\nbarrier/stream\n"}};
  for (auto [arguments, expected] : listings) {
    arguments.emplace_back("--list");
    const Outcome outcome = run_alone(arguments);
    EXPECT_EQ(outcome.out, expected) << outcome;
  }
}

TEST(Perftest, RefusesBadArgumentsWithTheReason) {
  const std::vector<std::pair<Arguments, std::string>> mistakes = {
      {{"--sise=8"}, "unknown argument \"--sise=8\""},
      {{"--size"}, "--size needs a value"},
      {{"--json=no"}, "unknown argument \"--json=no\""},
      {{"--rendezvous=", "--csv"}, "is not a folder"},
      {{"--size=0"}, "\"0\" is not a size"},
      {{"--size=5G"}, "is not a size from 1 to 4G"},
      {{"--size=1M:8"}, "is not a rising range"},
      {{"--op=putt"}, "is not one of init,"},
      {{"--grid=16"}, "is not BLOCKSxTHREADS"},
      {{"--grid=1x2048"}, "from 1 to 1024"},
      {{"--grid=1x48"}, "whole warps"},
      {{"--op=reduce", "--grid=1x1024"}, "at most 512 threads"},
      {{"--grid=1024x1024", "--size=1G"}, "more than 4 GiB"},
      {{"--window=-1"}, "is not a number"},
      {{"--time=soon"}, "is not a time"},
      {{"--op=p", "--scope=block"}, "no case has"},
      {{"--quick", "--size=8"}, "does not go with a suite"},
      {{"--exact=put/block"}, "is not the full name of a case, such as put/block/1x256/8B"},
      {{"--exact=reduce/host/5B"}, "such as reduce/host/8B"},
      {{"--exact=p/block/1x32/4B"}, "has no such scope"},
      {{"--exact="}, "is not one of init,"},
      {{"--exact=init", "--op=put"}, "does not go with --exact"},
      {{"--case=put/nowhere"}, "is not a case"}};
  for (const auto& [arguments, reason] : mistakes) {
    const Outcome outcome = run_alone(arguments);
    EXPECT_EQ(outcome.status, 2) << outcome;
    EXPECT_THAT(outcome.err, HasSubstr(reason));
  }
}

}  // namespace
}  // namespace warpshmem::testing
