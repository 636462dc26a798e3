// Nothing is reused or unmapped while work that the program has queued may touch it.
#include <warpshmem.h>

#include <algorithm>

#include "tests/conformance/gpu/contexts.h"
#include "tests/conformance/harness/collectives.h"

namespace conformance {
namespace {

constexpr size_t kBufferInts = 1000;

int* new_buffer() { return static_cast<int*>(nvshmem_calloc(kBufferInts, sizeof(int))); }

/// `queue_write(buffer)` queues a late write to a buffer, which is then freed.
template <class QueueWrite>
void expect_reuse_only_afterwards(QueueWrite queue_write) {
  int* const buffer = new_buffer();
  queue_write(buffer);
  nvshmem_free(buffer);
  int* const next = new_buffer();
  EXPECT_EQ(next, buffer);
  gpu::check(cudaDeviceSynchronize());
  nvshmem_barrier_all();
  EXPECT_TRUE(gpu::are_all(next, kBufferInts, 0));
  nvshmem_free(next);
}

TEST(FreedBuffers, AreReusedOnlyAfterThePesOwnKernels) {
  expect_reuse_only_afterwards([](int* buffer) {
    gpu::linger(gpu::stream());
    gpu::fill(buffer, kBufferInts, 7, gpu::stream());
  });
}

TEST(FreedBuffers, AreReusedOnlyAfterAPeersQueuedPuts) {
  const gpu::Words sevens(kBufferInts, 7);
  expect_reuse_only_afterwards([&](int* buffer) {
    if (me() != 0) return;
    gpu::linger(gpu::stream());
    nvshmemx_int_put_nbi_on_stream(buffer, sevens.get(), kBufferInts, neighbour(1), gpu::stream());
  });
}

TEST(FreedBuffers, AreReusedOnlyAfterAFileThatIsBeingReadIntoThem) {
  warpshmem_file_transfer* transfer = nullptr;
  expect_reuse_only_afterwards([&](int* buffer) {
    gpu::linger(gpu::stream());
    EXPECT_EQ(warpshmem_file_read_async("/proc/self/exe", 0, buffer, kBufferInts * sizeof(int),
                                        gpu::stream(), nullptr, &transfer),
              0);
  });
  EXPECT_EQ(warpshmem_file_wait(transfer), 0);
}

#if CUDA_VERSION >= 12050
TEST(FreedBuffers, AreReusedOnlyAfterTheKernelsOfAGreenContext) {
  if (!gpu::GreenContext::is_possible()) GTEST_SKIP() << "needs all the SMs";
  const gpu::GreenContext green;
  expect_reuse_only_afterwards([&](int* buffer) {
    gpu::linger(green.stream());
    gpu::fill(buffer, kBufferInts, 7, green.stream());
  });
}
#endif

TEST(FreedBuffers, AreSetAsideWhileAStreamWaitsForALaterHostCall) {
  const gpu::Cell<uint64_t> go;
  int* const buffer = new_buffer();
  gpu::fill(buffer, kBufferInts, 0, gpu::stream());  // loads the kernel
  nvshmemx_signal_wait_until_on_stream(go.get(), NVSHMEM_CMP_EQ, 1, gpu::stream());
  gpu::fill(buffer, kBufferInts, 7, gpu::stream());
  nvshmem_free(buffer);
  int* const other = static_cast<int*>(nvshmem_malloc(kBufferInts * sizeof(int)));
  EXPECT_NE(other, buffer);
  nvshmem_uint64_p(go.get(), 1, me());
  gpu::finish();
  int* const again = new_buffer();
  EXPECT_EQ(again, buffer);
  nvshmem_free(again);
  nvshmem_free(other);
}

TEST(DestroyedTeams, FinishTheirQueuedCollectives) {
  const gpu::Words words(100, 1);
  const Team team = split(world(), 0, 1, pes());
  gpu::linger(gpu::stream());
  nvshmemx_int_sum_reduce_on_stream(team.handle, words.get(), words.get(), 100, gpu::stream());
  nvshmem_team_destroy(team.handle);
  EXPECT_TRUE(words.are_all(pes()));
}

TEST(UnregisteredBuffers, HaveBeenReadByTheirQueuedPuts) {
  const gpu::Words inbox(kBufferInts, 0);
  std::vector<int> source(kBufferInts, 7);
  ASSERT_EQ(nvshmemx_buffer_register(source.data(), source.size() * sizeof(int)), 0);
  gpu::linger(gpu::stream());
  nvshmemx_int_put_nbi_on_stream(inbox.get(), source.data(), kBufferInts, neighbour(1),
                                 gpu::stream());
  EXPECT_EQ(nvshmemx_buffer_unregister(source.data()), 0);
  std::ranges::fill(source, -1);
  nvshmemx_barrier_all_on_stream(gpu::stream());
  EXPECT_TRUE(inbox.are_all(7));
}

}  // namespace
}  // namespace conformance
