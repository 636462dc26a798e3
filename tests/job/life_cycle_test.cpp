#include <csignal>
#include <filesystem>

#include "runtime/base/log.h"
#include "tests/job/jobs.h"

namespace warpshmem::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

TEST(Init, FinishesAtOnceOnTheCpuAndPrintsNothing) {
  for (const Outcome& pe : Job{3, {"two_stages"}}.expect_success()) {
    EXPECT_THAT(pe.out, HasSubstr("init finished at once"));
    EXPECT_EQ(pe.err, "");
  }
}

TEST(Init, MakesALoneProcessAJobOfOne) {
  expect_exit(run(Job{1, {"plain", "counted"}}.command()), 0);
}

TEST(Init, IsCounted) { Job{3, {"counted", "plain"}}.expect_success(); }

TEST(Init, MayFormASmallerJobFromAttributesThatWereNeverInitialised) {
  const auto pes = Job{4, {"smaller_job"}}.expect_success();
  for (int pe = 0; pe < 3; ++pe) {
    EXPECT_THAT(pes[pe].out, HasSubstr(concat("then PE ", 2 - pe, " of 3")));
  }
}

TEST(Init, AndFinalizeLeakNothingOverManyCycles) { Job{3, {"cycles"}}.expect_success(); }

TEST(Init, ServesManyPesOnFewCores) { Job{32, {"plain"}}.expect_success(); }

TEST(Init, NamesAPeThatNeverComes) {
  Job job{3, {"plain"}, {{"WARPSHMEM_SIZE", "4"}, {"WARPSHMEM_TIMEOUT", "1.5"}}};
  job.expect_failure({"nvshmem_init", "1.5 s in init", "PE 3 did not arrive"});
}

TEST(Init, RefusesBadAttributesAndCanBeTriedAgain) {
  for (const Outcome& pe : Job{2, {"bad_attributes", "plain"}}.expect_success()) {
    expect_exit(pe, 0,
                {"`attributes` is null", "`id` is null", "`mpi_comm` is null", "the flags are 64",
                 "never filled in"});
  }
}

TEST(Init, IsNamedAsTheRemedyByACallThatComesFirst) {
  Job{1, {"malloc"}}.expect_failure({"nvshmem_malloc", "call nvshmem_init first"});
  Job{2, {"plain", "malloc"}}.expect_failure({"nvshmem_malloc", "finalized"});
}

TEST(Init, FailsForACudaProgramThatFindsNoGpu) {
  if (!std::filesystem::exists(beside_test("job_pe_gpu"))) GTEST_SKIP() << "built without CUDA";
  Job{2, {"init"}, {{"CUDA_VISIBLE_DEVICES", "-1"}}, {}, On::gpu}.expect_failure(
      {"has device code", "no GPU can be used"});
}

TEST(Init, TakesTheCpuForAHostProgramThatFindsNoGpu) {
  const Job job{2, {"plain"}, {{"WARPSHMEM_BACKEND", ""}, {"CUDA_VISIBLE_DEVICES", "-1"}}};
  for (const Outcome& pe : job.expect_success()) EXPECT_THAT(pe.out, HasSubstr("backend cpu"));
}

TEST(Settings, ABadValueOnOnePeIsReportedByAll) {
  Job{3, {"plain"}, {}, {{"NVSHMEM_SYMMETRIC_SIZE", "lots"}}}.expect_failure(
      {concat("PE 1 on ", host_name()), "NVSHMEM_SYMMETRIC_SIZE=lots", "1.5G"});
}

TEST(Settings, DifferingValuesAreNamedWithTheirPes) {
  Job{3, {"plain"}, {}, {{"NVSHMEM_DISABLE_P2P", "yes"}}}.expect_failure(
      {"NVSHMEM_DISABLE_P2P", "0 on PEs 0, 2; 1 on PE 1"});
}

TEST(Settings, SpellingsOfOneValueAgree) {
  const Job job{2,
                {"plain"},
                {{"NVSHMEM_SYMMETRIC_SIZE", "1.5G"}, {"NVSHMEM_DISABLE_P2P", ""}},
                {{"NVSHMEM_SYMMETRIC_SIZE", " '1536mib'\r"}, {"NVSHMEM_DISABLE_P2P", "Off"}}};
  job.expect_success();
}

TEST(Settings, AMisspellingGetsOneWarningInTheJob) {
  std::string all;
  const Job job{3, {"plain"}, {{"NVSHMEM_DISABLE_P2PP", "1"}, {"NVSHMEM_HOME", "/opt"}}};
  for (const Outcome& pe : job.expect_success()) all += pe.err;
  EXPECT_EQ(occurrences(all, "warning"), 1) << all;
  EXPECT_THAT(all, HasSubstr("did you mean NVSHMEM_DISABLE_P2P?"));
}

TEST(Settings, SevenTeamsLeaveRoomForOneSplitAndItsOutsidersPrintNothing) {
  const auto pes = Job{3, {"nested_splits"}, {{"NVSHMEM_MAX_TEAMS", "7"}}}.expect_success();
  EXPECT_THAT(pes[0].err, HasSubstr("raise NVSHMEM_MAX_TEAMS"));
  EXPECT_EQ(pes[2].err, "");
}

TEST(Settings, AnIgnoredInitErrorIsRepeatedByTheNextCall) {
  const Job job{3, {"report_init_code", "malloc"}, {}, {{"NVSHMEM_SYMMETRIC_SIZE", "lots"}}};
  for (const Outcome& pe : job.run()) {
    expect_exit(pe, 1, {"nvshmem_malloc: init has failed"});
    EXPECT_EQ(occurrences(pe.err, "NVSHMEM_SYMMETRIC_SIZE=lots"), 2) << pe;
    EXPECT_THAT(pe.out, ::testing::AllOf(HasSubstr("code 1\n"), HasSubstr("SIZE=lots")));
  }
}

TEST(Settings, AreReadAtEachInitSoAFailedOneCanBeMended) {
  Job{3, {"report_init_code", "mend_size", "plain"}, {{"NVSHMEM_SYMMETRIC_SIZE", "lots"}}}
      .expect_success();
}

TEST(GlobalExit, EndsEveryPeWithItsStatusAndFlushesTheirOutput) {
  for (const auto& [scenario, status] :
       {std::pair{"host_global_exit", 42}, {"host_global_exit_0", 0}}) {
    for (const Outcome& pe : Job{3, {scenario}}.run()) {
      expect_exit(pe, status);
      EXPECT_EQ(pe.out, "unflushed words\n");
      EXPECT_EQ(pe.err, "");
    }
  }
}

// A launcher may kill the job as soon as any PE has exited.
TEST(Abort, ReachesTheOthersOnlyOnceItsAuthorsOutputIsOut) {
  constexpr double kFlushSeconds = 0.5;
  for (const auto& [scenario, status] :
       {std::pair{"slow_global_exit", 42}, {"slow_exit", 5}, {"slow_mistake", 1}}) {
    const auto pes = Job{3, {scenario}}.run();
    EXPECT_THAT(pes[1].out, HasSubstr("slow words")) << scenario;
    for (const Outcome& pe : pes) {
      expect_exit(pe, status);
      EXPECT_GE(pe.seconds, kFlushSeconds) << scenario;
    }
  }
}

// A launcher gives the status of the first PE to exit, which should be the one that was killed.
TEST(Abort, LeavesADyingPeTimeToExitFirst) {
  constexpr double kSecondsToDeath = 0.1;
  constexpr double kGraceSeconds = 0.2;
  const auto pes = Job{3, {"death"}}.run();
  for (const int pe : {0, 2}) {
    expect_exit(pes[pe], 1);
    EXPECT_GE(pes[pe].seconds, kSecondsToDeath + kGraceSeconds);
  }
}

TEST(Finalize, WaitsForASlowPeBeyondTheTimeout) {
  for (const Outcome& pe : Job{3, {"slow_pe"}, {{"WARPSHMEM_TIMEOUT", "2"}}}.expect_success()) {
    EXPECT_GE(pe.seconds, 2.4);
  }
}

TEST(Finalize, AndWaitsEndWhenAPeDies) {
  const auto pes = Job{3, {"death"}}.run();
  expect_exit(pes[1], 128 + SIGKILL);
  for (const int pe : {0, 2}) {
    expect_exit(pes[pe], 1, {concat("PE 1 on ", host_name(), " is gone")});
    EXPECT_THAT(pes[pe].out, Not(HasSubstr("finalized")));
  }
}

TEST(Finalize, MayBeLeftOut) {
  for (const Outcome& pe : Job{3, {"no_finalize"}}.expect_success()) EXPECT_EQ(pe.err, "");
}

TEST(Finalize, MayComeFromAnExitHandler) {
  for (const Outcome& pe : Job{2, {"finalize_at_exit"}}.expect_success()) {
    EXPECT_THAT(pe.out, HasSubstr("finalized"));
  }
}

TEST(Exit, WithAFailureStatusEndsTheJobWithIt) {
  const auto pes = Job{3, {"exit_5"}}.run();
  expect_exit(pes[1], 5);
  for (const int pe : {0, 2}) expect_exit(pes[pe], 5, {"PE 1 on ", "exited with status 5"});
}

TEST(Exit, OfAForkedChildLeavesTheJobAlone) { Job{2, {"forked_child_exits"}}.expect_success(); }

class Launcher : public ::testing::TestWithParam<std::string> {
 protected:
  static Outcome launch(const Job& job) {
    Command command = job.command();
    if (GetParam() == "mpirun") return run(under_mpirun(job.pes, command));
    command.arguments.insert(command.arguments.begin(),
                             {beside_test("warpshmem-run"), "--no-mps", "-n", concat(job.pes)});
    return run(command);
  }
};
INSTANTIATE_TEST_SUITE_P(Under, Launcher, ::testing::Values("mpirun", "warpshmem_run"),
                         [](const auto& test) { return test.param; });

TEST_P(Launcher, InitRepeatsAndFinalizeMayBeLeftOut) {
  const Outcome outcome = launch({3, {"plain", "counted", "no_finalize"}});
  expect_exit(outcome, 0);
  EXPECT_EQ(occurrences(outcome.out, "no_finalize done"), 3) << outcome;
  EXPECT_EQ(outcome.err, "");
}

TEST_P(Launcher, GlobalExitGivesItsStatus) {
  expect_exit(launch({3, {"host_global_exit"}}), 42);
  const Outcome content = launch({3, {"host_global_exit_0"}});
  expect_exit(content, 0);
  EXPECT_EQ(content.err, "");
}

}  // namespace
}  // namespace warpshmem::testing
