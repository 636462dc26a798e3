// Failures and signals, and what is left afterwards.
#include <array>

#include "tests/tools/fixture.h"

namespace warpshmem::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::UnorderedElementsAre;
using LauncherExit = LauncherTest;

// Each PE starts a daemon: a grandchild in its own session whose parent has gone.
constexpr const char* kStartsADaemon = R"(
  (setsid sleep 60 & echo $! >stray$me.pid); echo $$ >pe$me.pid
)";

TEST_F(LauncherExit, ReturnsTheFirstFailureAndLetsSurvivorsSpeak) {
  const Outcome outcome = job(3, R"(
    if ((me == 2)); then echo $$ >first; exit 3; fi
    await first; while [ -e /proc/$(<first) ]; do sleep 0.02; done
    echo "lost a peer" >&2; exit 1)");
  EXPECT_EQ(outcome.status, 3);
  EXPECT_THAT(lines(outcome.err), UnorderedElementsAre("warpshmem-run: PE 2 exited with status 3",
                                                       "lost a peer", "lost a peer"));
}

TEST_F(LauncherExit, NamesAFatalSignal) {
  const Outcome outcome = job(2, "((me == 0)) || kill -KILL $$");
  EXPECT_EQ(outcome.status, 137);
  EXPECT_EQ(outcome.err, "warpshmem-run: PE 1 was killed by signal 9 (Killed)\n");
}

TEST_F(LauncherExit, KeepsGoingAfterAKillIfAskedTo) {
  const Outcome outcome = shell(R"("$RUN" -n 2 --keep-going bash -c "$PE")",
                                "((me == 0)) || kill -KILL $$; sleep 2.5; echo survived");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.out, "survived\n");
  EXPECT_EQ(outcome.err, "warpshmem-run: PE 1 was killed by signal 9 (Killed)\n");
}

TEST_F(LauncherExit, KeepingGoingHidesNeitherAFailedExitNorTheDeathOfAll) {
  EXPECT_EQ(shell(R"("$RUN" -n 3 --keep-going bash -c "$PE")",
                  "((me != 0)) || kill -KILL $$; exit $((3 * (me - 1)))")
                .status,
            3);
  EXPECT_EQ(shell(R"("$RUN" -n 2 --keep-going bash -c "$PE")", "kill -KILL $$").status, 137);
}

TEST_F(LauncherExit, WaitsForASlowPeAfterOthersSucceeded) {
  const Outcome outcome = job(2, "((me == 0)) || { sleep 2.5; echo late; }");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.out, "late\n");
}

TEST_F(LauncherExit, SendsTermAndThenKillToSurvivors) {
  const Outcome outcome = job(2, R"(
    if ((me == 0)); then await pe.pid; exit 5; fi
    trap 'echo got TERM' TERM; echo $$ >pe.pid; while ((SECONDS < 60)); do sleep 0.1; done)");
  EXPECT_EQ(outcome.status, 5);
  EXPECT_EQ(outcome.out, "got TERM\n");
  EXPECT_THAT(outcome.err, HasSubstr("ending PE 1"));
  EXPECT_FALSE(runs("pe.pid"));
}

TEST_F(LauncherExit, ForwardsSignalsToEveryPe) {
  const Outcome outcome = shell(R"(
    "$RUN" -n 2 bash -c "$PE" &
    await ready0 ready1; kill -USR1 $!; await user0 user1; kill -TERM $!; wait $!)",
                                R"(
    trap 'echo >user$me' USR1; trap 'echo saved $me; exit 0' TERM
    echo >ready$me; while ((SECONDS < 60)); do sleep 0.05; done)");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(lines(outcome.out), UnorderedElementsAre("saved 0", "saved 1"));
  EXPECT_EQ(file("user0") + file("user1"), "\n\n");
}

TEST_F(LauncherExit, DeliversCtrlCOnceAndEndsPesThatGoOn) {
  const Outcome outcome = shell(R"(
    { await ready0 ready1; printf '\3'; await over; } | {
      env --default-signal=INT script -qec 'exec "$RUN" -n 2 bash -c "$PE"' /dev/null
      echo $? >over; })",
                                R"(
    trap 'echo interrupted' INT; echo >ready$me; while ((SECONDS < 60)); do sleep 0.05; done)");
  EXPECT_EQ(occurrences(outcome.out, "interrupted"), 2) << outcome;
  EXPECT_EQ(file("over"), "130\n");
}

TEST_F(LauncherExit, IgnoresAHangupUnderNohup) {
  const Outcome outcome = shell(R"(
    nohup "$RUN" -n 1 bash -c "$PE" & await ready; kill -HUP $!; echo >sent; wait $!)",
                                "echo >ready; await sent; sleep 0.2; echo alive");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.out, "alive\n");
}

TEST_F(LauncherExit, EndsOnTermThoughNobodyReadsTheOutput) {
  const Outcome outcome = shell(R"(
    mkfifo stuck; exec 3<>stuck
    "$RUN" -n 1 bash -c "$PE" >stuck & await pe.pid; kill $!; wait $!)",
                                "head -c 70000 <(yes); echo $$ >pe.pid; exec yes");
  EXPECT_EQ(outcome.status, 143);
  EXPECT_FALSE(runs("pe.pid"));
}

TEST_F(LauncherExit, LeavesNoGrandchildAfterSuccess) {
  EXPECT_EQ(job(2, kStartsADaemon).status, 0);
  EXPECT_FALSE(runs("stray0.pid"));
  EXPECT_FALSE(runs("stray1.pid"));
}

class LauncherKilled : public LauncherTest, public ::testing::WithParamInterface<const char*> {};

TEST_P(LauncherKilled, LeavesNoProcessOrFile) {
  environment_["FAKE_GPUS"] = "1";
  const std::string start = R"(
    setsid "$RUN" -n 2 bash -c "$PE" & launcher=$!; await pe0.pid pe1.pid; kill -KILL -- )";
  shell(start + GetParam(), std::string("echo $PPID >parent.pid;") + kStartsADaemon + "sleep 60");
  for (const char* process : {"pe0", "pe1", "stray0", "stray1", "parent", "daemon"}) {
    EXPECT_TRUE(eventually([&] { return !runs(std::string(process) + ".pid"); })) << process;
  }
  EXPECT_TRUE(eventually([&] { return std::filesystem::is_empty(temporary()); }));
  EXPECT_EQ(file("calls"), "start\nquit\n");
}

std::string name_victim(const ::testing::TestParamInfo<const char*>& victim) {
  return std::array{"Launcher", "Group", "Supervisor"}.at(victim.index);
}

INSTANTIATE_TEST_SUITE_P(Victim, LauncherKilled,
                         ::testing::Values("$launcher", "-$launcher", "$(<parent.pid)"),
                         name_victim);

}  // namespace
}  // namespace warpshmem::testing
