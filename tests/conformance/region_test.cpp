// The host's regions and counted signals, and the amounts of shared memory.
#include "tests/conformance/harness/suite.h"

namespace conformance {
namespace {

int is_in_region(uint32_t hints) {
  int answer = -1;
  return nvshmemx_region_is_active(hints, &answer) == 0 ? answer : -1;
}

TEST(HostRegions, AreOpenOneAtATime) {
  static_assert(sizeof(nvshmemx_region_attrs_t) == 64);
  const ExpectedErrors quiet;
  nvshmemx_region_attrs_t attributes = NVSHMEMX_REGION_ATTRS_INITIALIZER;
  nvshmemx_region_handle_t handle = 0;
  EXPECT_EQ(nvshmemx_region_start(nullptr, nullptr), NVSHMEMX_ERROR_INVALID_VALUE);
  EXPECT_EQ(nvshmemx_region_is_active(0, nullptr), NVSHMEMX_ERROR_INVALID_VALUE);
  for (const uint32_t hints : {NVSHMEMX_REGION_HINT_NONE, NVSHMEMX_REGION_HINT_BATCH_RMA}) {
    const nvshmemx_region_handle_t earlier = handle;
    attributes.hints = hints;
    EXPECT_EQ(nvshmemx_region_start(&handle, &attributes), 0);
    EXPECT_EQ(is_in_region(0), 1);
    EXPECT_EQ(is_in_region(NVSHMEMX_REGION_HINT_BATCH_RMA), hints);
    EXPECT_EQ(is_in_region(2), -1);
    EXPECT_EQ(nvshmemx_region_start(&handle, nullptr), NVSHMEMX_ERROR_INVALID_VALUE);
    EXPECT_EQ(nvshmemx_region_stop(earlier), NVSHMEMX_ERROR_INVALID_VALUE);
    EXPECT_EQ(nvshmemx_region_stop(handle), 0);
    EXPECT_EQ(nvshmemx_region_stop(handle), NVSHMEMX_ERROR_INVALID_VALUE);
    EXPECT_EQ(is_in_region(0), 0);
  }
  attributes.hints = 2;
  EXPECT_EQ(nvshmemx_region_start(&handle, &attributes), NVSHMEMX_ERROR_INVALID_VALUE);
}

TEST(HostRegions, SendTheirPutsAtTheStopOrAFenceOrAQuiet) {
  constexpr size_t kWords = 21;
  const nvshmemx_region_attrs_t batching = {NVSHMEMX_REGION_HINT_BATCH_RMA, {}};
  Buffer buffer(2 * kWords * sizeof(uint64_t));
  auto* const inbox = buffer.at<uint64_t>();
  uint64_t* const outbox = inbox + kWords;
  for (const uint64_t ending : {1, 2, 3}) {
    buffer.reset_to_zero();
    const std::vector<uint64_t> values(kWords, ending);
    platform::copy(outbox, values.data(), kWords * sizeof(uint64_t));
    nvshmemx_region_handle_t handle = 0;
    EXPECT_EQ(nvshmemx_region_start(&handle, &batching), 0);
    for (size_t i = 0; i < kWords; ++i)
      nvshmem_uint64_put_nbi(inbox + i, outbox + i, 1, neighbour(1));
    if (ending == 1) nvshmemx_region_stop(handle);
    if (ending == 2) nvshmem_fence();
    if (ending == 3) nvshmem_quiet();
    nvshmem_uint64_wait_until_all(inbox, kWords, nullptr, NVSHMEM_CMP_EQ, ending);
    EXPECT_EQ(is_in_region(0), ending != 1 ? 1 : 0);
    if (ending != 1) nvshmemx_region_stop(handle);
    nvshmem_barrier_all();
  }
}

TEST(CountedSignals, AreAwaitedAcrossBothWraps) {
  Buffer buffer(sizeof(uint64_t));
  auto* const counter = buffer.at<uint64_t>();
  for (const uint64_t start : {uint64_t{0}, uint64_t{0} - 16, (uint64_t{1} << 63) - 16}) {
    nvshmemx_signal_op(counter, start, NVSHMEM_SIGNAL_SET, me());
    nvshmem_barrier_all();
    nvshmemx_signal_op(counter, 48, NVSHMEM_SIGNAL_ADD, neighbour(1));
    for (const uint64_t bytes : {32, 8}) {
      nvshmemx_signal_counted_wait_until(counter, start + bytes);
      EXPECT_EQ(nvshmemx_signal_counted_load(counter), start + 48);
    }
    nvshmemx_signal_counted_reset(counter);
    EXPECT_EQ(nvshmemx_signal_counted_load(counter), 0);
  }
}

TEST(SharedMemory, IsAskedForInTheAmountsOfNvshmem) {
  EXPECT_EQ(nvshmemx_ask_smem(NVSHMEMX_SMEM_RECOMMENDED), 65536);
  EXPECT_EQ(nvshmemx_ask_smem(NVSHMEMX_SMEM_MINIMUM), 32768);
  EXPECT_EQ(nvshmemx_ask_smem(NVSHMEMX_SMEM_BARRIERS_ONLY), 1152);
  EXPECT_EQ(nvshmemx_ask_smem(static_cast<nvshmemx_smem_amount_t>(3)), 65536);
}

}  // namespace
}  // namespace conformance
