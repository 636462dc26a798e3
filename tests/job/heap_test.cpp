#include "tests/job/jobs.h"

namespace warpshmem::testing {
namespace {

void expect_refusals(const Job& job, const std::vector<std::string>& parts) {
  for (const Outcome& pe : job.expect_success()) expect_exit(pe, 0, parts);
}

TEST(Heap, AlignsAsAskedAndRefusesOtherAlignments) {
  expect_refusals({3, {"alignment"}}, {"nvshmem_align", "power of two", "not 48"});
}

TEST(Heap, CallocZeroesReusedMemoryAndSeesOverflow) {
  expect_refusals({3, {"zeroing"}}, {"nvshmem_calloc", "cannot allocate"});
}

TEST(Heap, SizeZeroAndNullAreNotCollective) {
  Job{3, {"nothing_is_not_collective"}}.expect_success();
}

TEST(Heap, PtrReachesPeersAndGivesNullForAllElse) { Job{3, {"pointers"}}.expect_success(); }

TEST(Heap, GrowsWithoutMovingWhatItHolds) {
  Job{3, {"growth"}}.expect_success();
  Job{2, {"growth"}, {{"NVSHMEM_CUMEM_GRANULARITY", "3M"}}}.expect_success();
}

TEST(Heap, GivesNullOnAllAtTheLimitOfOnePeAndStillWorks) {
  expect_refusals({3, {"limit"}, {}, {{"WARPSHMEM_MAX_HEAP_SIZE", "256M"}}},
                  {"cannot allocate 100 MiB", "56 MiB is free", "WARPSHMEM_MAX_HEAP_SIZE"});
}

TEST(Heap, GivesNullOnAllWhenTheMachineIsFullAndStillWorks) {
  expect_refusals({3, {"memory_for_one_pe_only"}}, {"nvshmem_malloc", "is free"});
}

TEST(Heap, GrantsAllPesTogetherNoMoreThanTheMachineHasThoughTheyTouchLittle) {
  expect_refusals({4, {"untouched_heaps"}}, {"nvshmem_malloc", "for 4 PEs in ", "not yet touched"});
}

TEST(Heap, KeepsNoDescriptorForItsSegmentsOrTeams) {
  Job{3, {"many_segments"}, {{"NVSHMEM_CUMEM_GRANULARITY", "2M"}}}.expect_success();
}

TEST(Heap, GivesNullOnAllWithTheReasonOfTheOnePeThatFailed) {
  expect_refusals({3, {"pe_1_lacks_memory"}}, {"nvshmem_malloc: PE 1 on ", "ulimit -f"});
}

TEST(Heap, GivesNullOnAllWhenOnePeIsOutOfDescriptors) {
  expect_refusals({3, {"pe_1_lacks_descriptors"}}, {"nvshmem_malloc: PE 1 on ", "ulimit -n"});
}

TEST(Mistake, UnequalSizesAreNamedOnEveryPe) {
  Job{3, {"unequal_sizes"}}.expect_failure(
      {"nvshmem_malloc", "4096 bytes on PEs 0, 2; 8192 bytes on PE 1"});
}

TEST(Mistake, DifferentCollectiveCallsAreBothNamed) {
  Job{3, {"different_calls"}}.expect_failure({"nvshmem_malloc on PEs 0, 2; nvshmem_free on PE 1"});
}

TEST(Mistake, FreeingDifferentAllocationsIsCaught) {
  Job{3, {"different_frees"}}.expect_failure({"nvshmem_free", "the same allocation", "on PE 1"});
}

TEST(Mistake, FreeingTwiceIsCaught) {
  Job{3, {"double_free"}}.expect_failure({"nvshmem_free", "freed already"});
}

TEST(Mistake, ABadPeInAHostCallIsNamedOnEveryPe) {
  Job{3, {"bad_pe"}}.expect_failure({"PE 1 on ", "nvshmem_long_p", "no PE 77", "PEs 0 to 2"});
}

TEST(Mistake, ABadAddressInAHostCallIsNamedOnEveryPe) {
  Job{3, {"bad_address"}}.expect_failure({"nvshmem_getmem", "0x", "outside the symmetric heap"});
  Job{3, {"bad_length"}}.expect_failure({"nvshmem_putmem", "past the end of the symmetric heap"});
}

}  // namespace
}  // namespace warpshmem::testing
