// A CUDA process takes a second to start, so each job here runs several scenarios.

#include <csignal>
#include <iostream>

#include "tests/job/jobs.h"

namespace warpshmem::testing {
namespace {

using ::testing::HasSubstr;

Job on_gpu(int pes, std::vector<std::string> scenarios, Variables variables = {}) {
  return {pes, std::move(scenarios), std::move(variables), {}, On::gpu};
}

class Gpu : public ::testing::Test {
 protected:
  void SetUp() override {
    static const Outcome probe = run(on_gpu(1, {"probe"}).command());
    if (probe.status == 3) GTEST_SKIP() << "no GPU";
  }

  static void expect_working_heap(const Variables& variables, const std::string& limited_by) {
    const std::vector<std::string> scenarios = {
        "alignment", "zeroing",    "nothing_is_not_collective", "pointers", "growth", "limit",
        "cycles",    "no_finalize"};
    for (const Outcome& pe : on_gpu(2, scenarios, variables).expect_success()) {
      expect_exit(pe, 0, {"cannot allocate 100 MiB", limited_by});
    }
  }

  static void expect_global_exit(const std::string& scenario, int status) {
    for (const Outcome& pe : on_gpu(2, {scenario}).run()) {
      expect_exit(pe, status);
      EXPECT_EQ(pe.out, "unflushed words\n");
    }
  }
};

TEST_F(Gpu, InitWaitsForADeviceAndWarnsOnceOfSharingWithoutMps) {
  const Outcome outcome = run(under_mpirun(3, on_gpu(3, {"two_stages"}).command()));
  expect_exit(outcome, 0);
  EXPECT_EQ(occurrences(outcome.out, "init stopped at bootstrapped"), 3) << outcome;
  EXPECT_EQ(occurrences(outcome.err, "PEs 0-2 share a GPU without MPS"), 1) << outcome;
}

TEST_F(Gpu, InitIsCountedAndKernelsFollowIntoASmallerJob) {
  const auto pes = on_gpu(3, {"plain", "counted", "smaller_job"}).expect_success();
  EXPECT_THAT(pes[0].out, HasSubstr("backend cuda"));
  EXPECT_THAT(pes[0].out, HasSubstr("then PE 1 of 2"));
  EXPECT_THAT(pes[1].out, HasSubstr("then PE 0 of 2"));
}

TEST_F(Gpu, TheGrowingHeapWorks) {
  expect_working_heap({{"WARPSHMEM_MAX_HEAP_SIZE", "256M"}}, "WARPSHMEM_MAX_HEAP_SIZE");
}

TEST_F(Gpu, TheFixedHeapWorks) {
  expect_working_heap({{"NVSHMEM_DISABLE_CUDA_VMM", "1"}, {"NVSHMEM_SYMMETRIC_SIZE", "256M"}},
                      "NVSHMEM_SYMMETRIC_SIZE");
}

TEST_F(Gpu, TheHeapInHostMemoryWorks) {
  expect_working_heap({{"NVSHMEM_HEAP_KIND", "SYSMEM"}, {"WARPSHMEM_MAX_HEAP_SIZE", "256M"}},
                      "WARPSHMEM_MAX_HEAP_SIZE");
}

TEST_F(Gpu, TheHeapServesGpuDirectRdma) {
  const Outcome first = on_gpu(2, {"rdma_capable"}).expect_success()[0];
  if (occurrences(first.out, "no GPUDirect RDMA") != 0) GTEST_SKIP() << first.out;
}

TEST_F(Gpu, TheHeapKeepsNoDescriptorForItsSegmentsOrTeams) {
  on_gpu(3, {"many_segments"}, {{"NVSHMEM_CUMEM_GRANULARITY", "2M"}}).expect_success();
}

TEST_F(Gpu, InitTestsP2pOnEachKindOfHeap) {
  for (Variables heap : {Variables{}, Variables{{"NVSHMEM_DISABLE_CUDA_VMM", "1"}},
                         Variables{{"NVSHMEM_HEAP_KIND", "SYSMEM"}}}) {
    heap["NVSHMEM_DEBUG"] = "INFO";
    const Outcome first = on_gpu(3, {"pointers"}, heap).expect_success()[0];
    EXPECT_THAT(first.out + first.err, HasSubstr("test writes arrived from PEs 1-2"));
  }
}

TEST_F(Gpu, MemoryThatOnlyOnePeCanGetGivesNullOnAllAndUnequalSizesEndTheJob) {
  for (const Outcome& pe : on_gpu(2, {"memory_for_one_pe_only", "unequal_sizes"}).run()) {
    expect_exit(pe, 1, {"is free", "4096 bytes on PE 0; 8192 bytes on PE 1"});
    EXPECT_EQ(pe.out, "memory_for_one_pe_only done\n");
  }
}

TEST_F(Gpu, GlobalExitFromTheHostEndsAPeWhoseKernelWaits) {
  expect_global_exit("host_global_exit", 42);
}

TEST_F(Gpu, GlobalExitFromAKernelEndsEveryPe) { expect_global_exit("kernel_global_exit", 43); }

TEST_F(Gpu, ADeathEndsAPeWhoseKernelWaits) {
  for (const char* by_proxy : {"0", "1"}) {
    SCOPED_TRACE(by_proxy);
    const auto pes = on_gpu(2, {"death"}, {{"NVSHMEM_DISABLE_P2P", by_proxy}}).run();
    expect_exit(pes[0], 1, {"PE 1 on ", "is gone"});
    expect_exit(pes[1], 128 + SIGKILL);
  }
}

TEST_F(Gpu, DifferentCollectiveCallsAreBothNamed) {
  on_gpu(2, {"steps"}, {{"STEPS", "barrier|malloc"}})
      .expect_failure({"nvshmem_barrier_all on PE 0; nvshmem_malloc on PE 1"});
  on_gpu(2, {"steps"}, {{"STEPS", "barrier|broadcast"}})
      .expect_failure(
          {"disagree on the call: PE 0 is in a barrier or sync, but PE 1 is in a broadcast"});
}

TEST_F(Gpu, AHostBarrierMayWaitForTheKernelOfAPeThatAllocates) {
  on_gpu(2, {"steps"}, {{"STEPS", "barrier_first malloc|late_kernel_barrier malloc"}})
      .expect_success();
}

TEST_F(Gpu, AResetBeforeFinalizeEndsCleanlyAndLeavesTheProgramsNewMemoryAlone) {
  for (const Variables& variables :
       {Variables{{"WARPSHMEM_WATCHDOG", "0.1s"}}, Variables{{"NVSHMEM_DISABLE_P2P", "1"}},
        Variables{{"NVSHMEM_DISABLE_CUDA_VMM", "1"}}, Variables{{"NVSHMEM_HEAP_KIND", "SYSMEM"}},
        Variables{{"NVSHMEM_DISABLE_P2P", "1"}, {"WARPSHMEM_PROXY_CONTEXT", "shared"}}}) {
    on_gpu(2, {"reset_then_finalize", "reset_then_exit"}, variables).expect_success();
  }
}

TEST_F(Gpu, ACallAfterAResetNamesIt) {
  on_gpu(2, {"reset_then_call"}).expect_failure({"nvshmem_barrier_all", "cudaDeviceReset"});
}

TEST_F(Gpu, NoThreadOfTheLibraryDisturbsACapture) {
  for (const char* by_proxy : {"0", "1"}) {
    on_gpu(2, {"long_capture"}, {{"WARPSHMEM_WATCHDOG", "0.4s"}, {"NVSHMEM_DISABLE_P2P", by_proxy}})
        .expect_success();
  }
  on_gpu(2, {"capture_beside_a_suspected_deadlock"}).expect_success();
}

TEST_F(Gpu, DeviceCodeFromOtherHeadersIsNamedWithTheLibrary) {
  on_gpu(2, {"foreign_layout", "plain"})
      .expect_failure({"compiled for layout 999", "has layout", "job_pe_gpu", "libwarpshmem.so"});
}

TEST_F(Gpu, AHundredCyclesLeaveAllFlat) {
  Job job = on_gpu(2, {"hundred_cycles"});
  job.seconds_allowed = 90;
  std::cout << job.expect_success()[0].out;
}

// Each cycle makes the proxy a CUDA context, which is too slow for a hundred.
TEST_F(Gpu, CyclesOfTheProxyLeaveAllFlat) {
  std::cout << on_gpu(2, {"cycles"}, {{"NVSHMEM_DISABLE_P2P", "1"}}).expect_success()[0].out;
}

}  // namespace
}  // namespace warpshmem::testing
