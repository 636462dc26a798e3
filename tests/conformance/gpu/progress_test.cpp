// The proxy must serve a waiting kernel whatever else its process is doing in CUDA.
#include <chrono>
#include <functional>
#include <thread>

#include "tests/conformance/gpu/support.h"

namespace conformance {
namespace {

using namespace std::chrono_literals;
using gpu::check;

class Progress : public testing::Test {
 protected:
  void SetUp() override {
    if (nvshmem_team_n_pes(NVSHMEM_TEAM_SHARED) != 1 || pes() == 1) GTEST_SKIP() << "no proxy";
  }

  /// PE 0's kernel converses with PE 1's host, which begins once PE 0's host is in `hindrance`.
  static void expect_conversation(const std::function<void()>& hindrance, unsigned blocks = 1) {
    Buffer buffer(sizeof(Conversation));
    buffer.reset_to_zero();
    auto* const words = buffer.at<Conversation>();
    const gpu::Cell<int> gave_up;
    const Buffer scratch(sizeof words->answer, Memory::device);
    if (me() == 0) {
      gpu::launch(kernels::converse, blocks, kStressThreads, words, scratch.at(), gave_up.get());
      std::this_thread::sleep_for(20ms);
      hindrance();
      check(cudaDeviceSynchronize());
    } else if (me() == 1) {
      std::this_thread::sleep_for(100ms);
      ask_and_acknowledge(words);
    }
    nvshmem_barrier_all();
    EXPECT_EQ(gave_up.value(), 0) << "the proxy waited for the kernel to end";
  }

 private:
  static void ask_and_acknowledge(Conversation* words) {
    const std::vector<uint64_t> question(std::size(words->question), 42);
    // Pieces of unequal lengths, which the proxy gives the GPU as one batch.
    for (size_t start = 0, count = 5; start + count <= question.size(); start += ++count) {
      nvshmem_uint64_put_nbi(words->question + start, question.data(), count, 0);
    }
    nvshmem_quiet();
    nvshmem_putmem_signal(words->question, question.data(), sizeof words->question, &words->asked,
                          1, NVSHMEM_SIGNAL_SET, 0);
    nvshmem_signal_wait_until(&words->answered, NVSHMEM_CMP_EQ, 1);
    EXPECT_EQ(nvshmem_uint64_g(std::end(words->answer) - 1, 1), 42U);
    EXPECT_EQ(nvshmem_uint64_atomic_fetch_add(&words->acknowledged, 1, 0), 0U);
  }
};

TEST_F(Progress, WhileAKernelFillsEveryThreadSlot) {
  const int slots = gpu::attribute(cudaDevAttrMultiProcessorCount) *
                    gpu::attribute(cudaDevAttrMaxThreadsPerMultiProcessor);
  expect_conversation([] {}, 2 * slots / kStressThreads);
}

TEST_F(Progress, WhileTheHostSynchronisesTheDevice) {
  expect_conversation([] { check(cudaDeviceSynchronize()); });
}

TEST_F(Progress, WhileTheHostAllocatesAndFrees) {
  expect_conversation([] {
    void* memory = nullptr;
    check(cudaMalloc(&memory, size_t{64} << 20));
    check(cudaFree(memory));
  });
}

TEST_F(Progress, WhileTheHostAllocatesAndFreesPinnedMemory) {
  expect_conversation([] {
    void* memory = nullptr;
    check(cudaMallocHost(&memory, size_t{8} << 20));
    check(cudaFreeHost(memory));
  });
}

TEST_F(Progress, WhileTheHostLaunchesAKernelForTheFirstTime) {
  expect_conversation([] { gpu::launch(kernels::never_launched_before, 1, 1); });
}

TEST_F(Progress, OfTwoStreamsOrdinaryBuffersWhileTheHostFrees) {
  constexpr size_t kInts = 3 << 20;
  const gpu::Words inbox(kInts, 0);
  const gpu::Words offered(kInts, 100 + me());
  const Buffer sent(kInts * sizeof(int), Memory::device),
      fetched(kInts * sizeof(int), Memory::device);
  void* memory = nullptr;
  check(cudaMalloc(&memory, size_t{64} << 20));
  gpu::fill(sent.at<int>(), kInts, 200 + me(), gpu::stream(0));
  nvshmemx_int_put_on_stream(inbox.get(), sent.at<int>(), kInts, neighbour(1), gpu::stream(0));
  nvshmemx_int_get_on_stream(fetched.at<int>(), offered.get(), kInts, neighbour(1), gpu::stream(1));
  check(cudaFree(memory));
  nvshmemx_barrier_all_on_stream(gpu::stream(0));
  EXPECT_TRUE(inbox.are_all(200 + neighbour(-1)));
  EXPECT_TRUE(gpu::are_all(fetched.at<int>(), kInts, 100 + neighbour(1)));
  nvshmem_barrier_all();
}

TEST_F(Progress, WhileWorkIsQueuedBehindTheKernel) {
  const gpu::Cell<Answers> answers;
  const auto ask = [&] {
    gpu::launch(kernels::ask, 1, 1, answers.get(), NVSHMEM_TEAM_WORLD, answers.get());
  };
  ask();
  gpu::finish();
  expect_conversation(ask);
}

TEST_F(Progress, WhileCopiesAreQueuedBehindTheKernel) {
  constexpr size_t kBytes = 1 << 20;
  const Buffer pinned(kBytes, Memory::pinned), device(kBytes, Memory::device);
  expect_conversation([&] {
    check(cudaMemcpyAsync(pinned.at(), device.at(), kBytes, cudaMemcpyDefault, gpu::stream()));
    check(cudaMemcpyAsync(device.at(), pinned.at(), kBytes, cudaMemcpyDefault, gpu::stream()));
  });
}

TEST_F(Progress, WhileTheHostCopiesToPageableMemory) {
  const Buffer device(64, Memory::device);
  expect_conversation([&] {
    uint64_t word = 0;
    check(cudaMemcpyAsync(&word, device.at(), sizeof word, cudaMemcpyDefault, gpu::stream()));
    gpu::finish();
  });
}

}  // namespace
}  // namespace conformance
