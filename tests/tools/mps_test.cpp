// PEs that share a GPU.
#include "runtime/base/text.h"
#include "tests/tools/fixture.h"

namespace warpshmem::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

class LauncherMps : public LauncherTest {
 protected:
  /// PE 0 prints its share of the SMs, its connections and its visible devices; "-" is unset.
  Outcome launch(const std::string& before, const std::string& options) {
    return shell(concat(before, R"( "$RUN" )", options, R"( /bin/bash -c "$PE")"), R"(
      ((me == 0)) || exit 0
      echo "$CUDA_MPS_PIPE_DIRECTORY" >pipe
      echo ${CUDA_MPS_ACTIVE_THREAD_PERCENTAGE--} ${CUDA_DEVICE_MAX_CONNECTIONS--} \
        ${CUDA_VISIBLE_DEVICES--})");
  }
};

TEST_F(LauncherMps, RunsAPrivateDaemonForTheLengthOfTheJob) {
  environment_["FAKE_GPUS"] = "1";
  const Outcome outcome = job(2, R"(
    sleep 60 & echo $! >client$me.pid
    cd "$CUDA_MPS_PIPE_DIRECTORY" && kill -0 $(<control) && stat -c %a ..)");
  EXPECT_EQ(outcome.out, "700\n700\n");
  EXPECT_EQ(outcome.err, "");
  EXPECT_EQ(file("calls"), "start\nquit\n");
  EXPECT_THAT(file("daemon.env"), HasSubstr("CUDA_MPS_LOG_DIRECTORY=" + temporary().string()));
  EXPECT_FALSE(runs("daemon.pid"));
  EXPECT_TRUE(std::filesystem::is_empty(temporary()));
}

TEST_F(LauncherMps, SharesTheSmsAmongThePesOfTheFullestGpu) {
  EXPECT_EQ(launch("FAKE_GPUS=1", "-n 2").out, "50 8 -\n");
  EXPECT_EQ(launch("FAKE_GPUS=1", "-n 8").out, "12 8 -\n");
  EXPECT_EQ(launch("FAKE_GPUS=2", "-n 5").out, "33 8 -\n");
}

TEST_F(LauncherMps, KeepsTheUsersOwnValues) {
  const Outcome outcome = launch(
      "FAKE_GPUS=1 CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=70 CUDA_DEVICE_MAX_CONNECTIONS=2", "-n 4");
  EXPECT_EQ(outcome.out, "70 2 -\n");
  EXPECT_THAT(file("daemon.env"), Not(HasSubstr("\nCUDA_MPS_ACTIVE_THREAD_PERCENTAGE=")));
}

TEST_F(LauncherMps, AppliesTheSelectionOfGpusOnceInTheDaemon) {
  EXPECT_EQ(launch("FAKE_GPUS=8 CUDA_VISIBLE_DEVICES=5,7", "-n 4").out, "50 8 -\n");
  EXPECT_THAT(file("daemon.env"), HasSubstr("CUDA_VISIBLE_DEVICES=5,7\n"));
}

TEST_F(LauncherMps, StaysOutOfTheWayUnlessGpusAreShared) {
  EXPECT_EQ(launch("FAKE_GPUS=4", "-n 4").out, "- - -\n");
  EXPECT_EQ(launch("FAKE_GPUS=8 CUDA_VISIBLE_DEVICES=5,7", "-n 2").out, "- - 5,7\n");
  EXPECT_EQ(launch("FAKE_GPUS=1 CUDA_VISIBLE_DEVICES=", "-n 2").out, "- -\n");
  EXPECT_EQ(launch("FAKE_GPUS=0", "-n 2").out, "- - -\n");
  EXPECT_EQ(launch("FAKE_GPUS=1 WARPSHMEM_BACKEND=CPU", "-n 2").out, "- - -\n");
  EXPECT_EQ(launch("FAKE_GPUS=1", "-n 2 --no-mps").out, "- - -\n");
  EXPECT_EQ(file("calls"), "");
}

TEST_F(LauncherMps, UsesARunningDaemonAndLeavesItRunning) {
  // The shell itself stands for the daemon.
  const Outcome outcome =
      launch("mkdir users-mps; echo $$ >users-mps/control; FAKE_GPUS=1", "-n 4");
  EXPECT_EQ(outcome.out, "25 8 -\n");
  EXPECT_EQ(file("pipe"), (folder_ / "users-mps\n").string());
  EXPECT_EQ(file("calls"), "get_server_list\n");
}

TEST_F(LauncherMps, IsNotMisledByTheSocketOfADeadDaemon) {
  launch("mkdir users-mps; touch users-mps/control; FAKE_GPUS=1", "-n 2");
  EXPECT_EQ(file("calls"), "get_server_list\nstart\nquit\n");
  EXPECT_THAT(file("pipe"), StartsWith(temporary()));
}

TEST_F(LauncherMps, KeepsSocketPathsShortUnderALongTmpdir) {
  launch(concat("FAKE_GPUS=1 TMPDIR=$DIR/", std::string(100, 'x')), "-n 2");
  EXPECT_THAT(file("pipe"), StartsWith("/tmp/warpshmem-mps-"));
}

TEST_F(LauncherMps, EndsADaemonThatDoesNotQuit) {
  EXPECT_EQ(launch("FAKE_GPUS=1 FAKE_MPS=deaf", "-n 2").status, 0);
  EXPECT_FALSE(runs("daemon.pid"));
  EXPECT_TRUE(std::filesystem::is_empty(temporary()));
}

TEST_F(LauncherMps, WarnsOnceWithTheCauseAndRunsWithoutMps) {
  const auto expect_warning = [&](const char* before, const char* options, const char* cause) {
    const Outcome outcome = launch(before, options);
    EXPECT_EQ(outcome.status, 0) << outcome;
    EXPECT_EQ(outcome.out, "- - -\n");
    EXPECT_THAT(lines(outcome.err), ElementsAre(HasSubstr(cause)));
    EXPECT_TRUE(std::filesystem::is_empty(temporary()));
  };
  expect_warning("FAKE_GPUS=1 PATH=$DIR", "-n 2", "cannot run nvidia-cuda-mps-control");
  expect_warning("FAKE_GPUS=1 FAKE_MPS=broken", "-n 2", "no permission for the device");
  expect_warning("FAKE_GPUS=1", "-n 49", "at most 48");
  expect_warning("FAKE_GPUS=crash", "-n 2", "did not say how many GPUs");
}

}  // namespace
}  // namespace warpshmem::testing
