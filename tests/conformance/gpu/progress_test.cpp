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
