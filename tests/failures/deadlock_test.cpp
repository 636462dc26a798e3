// PEs that make different collective calls, and PEs that only seem to.
#include "core/monitor/deadlock_detector.h"
#include "tests/bootstrap/threads.h"
#include "tests/failures/faults.h"

namespace warpshmem::testing {
namespace {

struct Difference {
  const char* steps;
  const char* named;
  Variables variables = {};
};

TEST(DifferentCalls, AreBothNamedOnEveryPe) {
  const Difference mismatches[] = {
      {"barrier|malloc|barrier", "nvshmem_barrier_all on PEs 0, 2; nvshmem_malloc on PE 1"},
      {"free|barrier|free", "nvshmem_free on PEs 0, 2; nvshmem_barrier_all on PE 1", kByShm},
      {"sum|split", "sum_reduce on PE 0; nvshmem_team_split_strided on PEs 1-2"},
      {"barrier barrier|barrier", "barrier_all on PE 0; nvshmem_finalize or exit on PEs 1-2"},
      {"exit|bulk_sum", "or exit on PE 0; nvshmem_long_sum_reduce on PEs 1-2"},
      {"barrier_first|barrier", "nvshmem_barrier(team 9) on PE 0; nvshmem_barrier_all on PEs 1-2"},
      {"destroy_first|malloc", "nvshmem_team_destroy(team 9) on PE 0; nvshmem_malloc on PEs 1-2"},
      {"barrier|malloc|wait",
       "nvshmem_barrier_all on PE 0; nvshmem_malloc on PE 1;",
       {{"WARPSHMEM_TIMEOUT", "4"}}}};
  all_at_once(mismatches, [](const Difference& mismatch) {
    SCOPED_TRACE(mismatch.steps);
    const auto pes = steps(mismatch.steps, mismatch.variables)
                         .expect_failure({"different collective calls", mismatch.named});
    expect_reported_once(pes, 0, "in the same order");
  });
}

TEST(DifferentCollectivesOfOneTeam, EndTheJobWithBothNamed) {
  const Difference mismatches[] = {
      {"barrier|broadcast", "the call: PE 0 is in a barrier or sync, but PE "},
      {"barrier|bulk_broadcast", " is in a broadcast of 8192 int64 with root 0 from the host"},
      {"longer_sum|sum",
       "the count: PE 0 is in an allreduce (sum) of 64 int64 from the host or a stream, but PE "},
      {"sum|bulk_sum", " is in an allreduce (sum) of 8192 int64", {{"NVSHMEM_DISABLE_P2P", "1"}}}};
  all_at_once(mismatches, [](const Difference& mismatch) {
    SCOPED_TRACE(mismatch.steps);
    steps(mismatch.steps, mismatch.variables)
        .expect_failure({"the members of team 0 (NVSHMEM_TEAM_WORLD) disagree on", mismatch.named});
  });
}

TEST(DifferentCalls, AreNotSeenInAProgramThatIsOnlySlow) {
  const char* const programs[] = {"barrier malloc|nap sync malloc|barrier malloc",
                                  "malloc sum|malloc nap sum|nap malloc sum",
                                  "threads_first|threads_second", "nap|"};
  all_at_once(programs, [](const char* program) {
    EXPECT_EQ(stderr_of(steps(program).expect_success()), "") << program;
  });
}

/// Two PEs as threads, with a stand-in for a GPU. PE 0 is in a barrier and PE 1 in an allocation.
class WithKernels : public ::testing::Test {
 protected:
  void start_detectors(Seconds proof = Seconds(0.05)) {
    for (int pe = 0; pe < 2; ++pe) {
      teams[pe].insert_predefined(*controls[pe], NVSHMEM_TEAM_WORLD, {0, 1});
      const auto await_kernels = [this] {
        ++probes;
        kernels_ended.wait_for(Seconds(20));
      };
      const auto accuse = [this](const Error& /*error*/) { ++accusations; };
      detectors[pe].emplace(
          *controls[pe], teams[pe],
          DeadlockDetector::Plan{accuse, await_kernels, Seconds(0.02), Seconds(0.1), proof,
                                 [this] { return kernels; }, timeout});
    }
  }
  void TearDown() override {
    in_parallel(2, [&](int pe) { detectors[pe]->part(); });
  }

  CallLog& call_log(int pe) { return teams[pe].at(NVSHMEM_TEAM_WORLD).members->call_log(); }

  static bool comes_true(const std::function<bool()>& condition) {
    const Deadline deadline = Deadline::after(Seconds(10));
    while (!condition() && !deadline.passed()) std::this_thread::sleep_for(Seconds(0.005));
    return condition();
  }

  DeadlockDetector::Kernels kernels = DeadlockDetector::Kernels::can_be_awaited;
  Seconds timeout{300};
  std::atomic<int> probes = 0;
  std::atomic<int> accusations = 0;
  std::promise<void> end_kernels;
  std::shared_future<void> kernels_ended = end_kernels.get_future();
  std::vector<std::unique_ptr<Control>> controls = LocalJob(2).join_all();
  TeamTable teams[2];
  std::optional<DeadlockDetector> detectors[2];
};

TEST_F(WithKernels, NobodyIsAccusedWhileAKernelMayYetMakeTheCall) {
  start_detectors();
  const CallLog::OpenCollective barrier(call_log(0), "barrier", true);
  const CallLog::OpenAllgather allocation(call_log(1), "malloc");
  EXPECT_TRUE(comes_true([&] { return probes == 1; }));
  std::this_thread::sleep_for(Seconds(0.4));
  EXPECT_EQ(accusations, 0);
  EXPECT_EQ(probes, 1);
  end_kernels.set_value();
  EXPECT_TRUE(comes_true([&] { return accusations >= 2; }));
}

TEST_F(WithKernels, APeHasTimeToLeaveTheCallThatAKernelHasJustMade) {
  start_detectors(Seconds(1.5));
  {
    const CallLog::OpenCollective barrier(call_log(0), "barrier", true);
    const CallLog::OpenAllgather allocation(call_log(1), "malloc");
    EXPECT_TRUE(comes_true([&] { return probes == 1; }));
    std::this_thread::sleep_for(Seconds(1.3));
    end_kernels.set_value();
    std::this_thread::sleep_for(Seconds(0.4));
  }
  EXPECT_EQ(accusations, 0);
}

TEST_F(WithKernels, ThatMakeNoCallsTheGpuIsLeftAlone) {
  kernels = DeadlockDetector::Kernels::make_no_calls;
  start_detectors();
  const CallLog::OpenCollective barrier(call_log(0), "barrier", true);
  const CallLog::OpenAllgather allocation(call_log(1), "malloc");
  EXPECT_TRUE(comes_true([&] { return accusations >= 2; }));
  EXPECT_EQ(probes, 0);
}

TEST_F(WithKernels, ThatCannotBeAwaitedTheCycleMustLastTheTimeout) {
  kernels = DeadlockDetector::Kernels::cannot_be_awaited;
  timeout = Seconds(1);
  const Deadline earliest = Deadline::after(timeout);
  start_detectors();
  const CallLog::OpenCollective barrier(call_log(0), "barrier", true);
  const CallLog::OpenAllgather allocation(call_log(1), "malloc");
  EXPECT_TRUE(comes_true([&] { return accusations >= 2; }));
  EXPECT_TRUE(earliest.passed());
  EXPECT_EQ(probes, 0);
}

TEST_F(WithKernels, ACallQueuedOnAStreamCountsAndTheGpuIsLeftAlone) {
  start_detectors();
  end_kernels.set_value();
  const CallLog::OpenCollective barrier(call_log(0), "barrier", true);
  const CallLog::OpenCollective queued(call_log(1), "barrier_on_stream", false);
  const CallLog::OpenAllgather allocation(call_log(1), "malloc");
  std::this_thread::sleep_for(Seconds(0.4));
  EXPECT_EQ(probes + accusations, 0);
}

}  // namespace
}  // namespace warpshmem::testing
