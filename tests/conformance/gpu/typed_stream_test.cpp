// The typed collectives as kernels: in graphs, with a late member, side by side, and in few blocks.
#include <algorithm>
#include <chrono>
#include <deque>
#include <thread>

#include "tests/conformance/gpu/support.h"
#include "tests/conformance/harness/collective_trial.h"
#include "tests/conformance/harness/message_trials.h"
#include "tests/conformance/harness/rms_norm_trial.h"

namespace conformance {
namespace {

using gpu::check;

void add_sum(Trials& trials, Kind kind, size_t bytes, Buffers buffers) {
  trials.add<CollectiveTrial>(
      {kind, WARPSHMEM_BFLOAT16, count_for(kind, WARPSHMEM_BFLOAT16, bytes), buffers});
}

void add_alltoallv(Trials& trials, size_t bytes, AlltoallvTrial::Counts counts) {
  trials.add<AlltoallvTrial>({2 + bytes / pes() / 200, 100, WARPSHMEM_BFLOAT16, counts});
}

void add_every_typed_call(Trials& trials, size_t bytes, Buffers buffers) {
  for (const Kind kind : kAllKinds) add_sum(trials, kind, bytes, buffers);
  add_alltoallv(trials, bytes, AlltoallvTrial::Counts::on_host);
  add_alltoallv(trials, bytes, AlltoallvTrial::Counts::on_backend);
  trials.add<MessagesTrial>({{{1, bytes}, {0, 100}}, buffers, true});
  trials.add<MessagesTrial>({{{1, bytes}}, buffers, false});
  trials.add<RmsNormTrial>({1 + bytes / 4000, 1000, WARPSHMEM_BFLOAT16, buffers});
}

/// The calls of a batch that has been prepared, captured on `gpu::stream()`.
class CapturedTrials {
 public:
  explicit CapturedTrials(const Trials& trials) {
    check(cudaStreamBeginCapture(gpu::stream(), cudaStreamCaptureModeGlobal));
    trials.issue(gpu::stream());
    check(cudaStreamEndCapture(gpu::stream(), &graph_));
    check(cudaGraphInstantiate(&replay_, graph_, 0));
  }
  CapturedTrials(const CapturedTrials&) = delete;
  CapturedTrials& operator=(const CapturedTrials&) = delete;
  ~CapturedTrials() {
    check(cudaGraphExecDestroy(replay_));
    check(cudaGraphDestroy(graph_));
  }

  /// Also waits for the stream.
  void replay() const {
    check(cudaGraphLaunch(replay_, gpu::stream()));
    gpu::finish();
  }

  /// The runtime does not know the library's kernels, so this asks the driver.
  unsigned largest_grid() const {
    size_t count = 0;
    check(cudaGraphGetNodes(graph_, nullptr, &count));
    std::vector<cudaGraphNode_t> nodes(count);
    check(cudaGraphGetNodes(graph_, nodes.data(), &count));
    unsigned largest = 0;
    for (cudaGraphNode_t node : nodes) {
      cudaGraphNodeType type = cudaGraphNodeTypeEmpty;
      check(cudaGraphNodeGetType(node, &type));
      if (type != cudaGraphNodeTypeKernel) continue;
      CUDA_KERNEL_NODE_PARAMS kernel = {};
      check(DRIVER(cuGraphKernelNodeGetParams)(node, &kernel));
      largest = std::max(largest, kernel.gridDimX * kernel.gridDimY * kernel.gridDimZ);
    }
    return largest;
  }

 private:
  cudaGraph_t graph_ = nullptr;
  cudaGraphExec_t replay_ = nullptr;
};

/// Each batch has a team of all PEs to itself, and the batches take the suite's streams in turn.
class TypedKernels : public testing::Test {
 protected:
  static constexpr size_t kStreams = 3;

  Trials& add_batch(Memory outside = Memory::device) {
    return batches_.emplace_back(split(world(), 0, 1, pes()), outside);
  }

  void prepare_all() {
    for (Trials& batch : batches_) batch.prepare();
  }

  void issue_on(size_t stream) const {
    for (size_t i = stream; i < batches_.size(); i += kStreams) {
      batches_[i].issue(gpu::stream(stream));
    }
  }

  void expect_all_right() {
    for (size_t i = 0; i < kStreams; ++i) platform::finish_stream(gpu::stream(i));
    for (Trials& batch : batches_) EXPECT_TRUE(batch.verify());
  }

  /// The blocks of the others lose patience, so one block of each kernel must adopt all stripes.
  void expect_right_with_a_late_member(int late_pe) {
    prepare_all();
    if (me() == late_pe) std::this_thread::sleep_for(std::chrono::milliseconds(300));
    for (size_t i = 0; i < kStreams; ++i) issue_on(i);
    expect_all_right();
  }

  void TearDown() override {
    for (const Trials& batch : batches_) nvshmem_team_destroy(batch.team().handle);
  }

  /// Enough for a block on each SM, or on 64.
  const size_t large_ = are_all_mapped() ? 2'200'000 : 600'000;

 private:
  std::deque<Trials> batches_;
};

TEST_F(TypedKernels, AreCapturedInAGraphAndReplayedWithNewDataAndCounts) {
  const std::vector<size_t> sizes = sizes_of_each_algorithm();
  Trials& trials = add_batch();
  add_every_typed_call(trials, sizes.front(), Buffers::mixed);
  add_every_typed_call(trials, sizes[sizes.size() - 2] / 4, Buffers::symmetric);
  add_every_typed_call(trials, sizes.back() / 2, Buffers::ordinary);
  add_sum(trials, Kind::allreduce, sizes.back(), Buffers::shifted);
  trials.prepare();
  const CapturedTrials graph(trials);
  for (int round = 0; round < 3; ++round) {
    trials.prepare();
    graph.replay();
    EXPECT_TRUE(trials.verify()) << "in replay " << round;
    if (round == 1) {
      EXPECT_TRUE(trials.check(Scope::stream)) << "between two replays";
    }
  }
}

TEST_F(TypedKernels, TakePinnedHostMemory) {
  Trials& trials = add_batch(Memory::pinned);
  add_every_typed_call(trials, 5000, Buffers::ordinary);
  add_sum(trials, Kind::allreduce, sizes_of_each_algorithm().back(), Buffers::mixed);
  EXPECT_TRUE(trials.check(Scope::stream));
}

// In each batch the second call shows that the first has left the team in order.
TEST_F(TypedKernels, EndRightWhenAMemberIsLateForDirectAndStagedCallsAndMessages) {
  if (pes() == 1) GTEST_SKIP() << "nobody waits";
  for (const Buffers buffers : {Buffers::symmetric, Buffers::ordinary}) {
    Trials& trials = add_batch();
    add_sum(trials, Kind::allreduce, large_, buffers);
    add_sum(trials, Kind::allgather, large_, buffers);
  }
  Trials& messages = add_batch();
  messages.add<MessagesTrial>({{{1, large_}, {2, large_ / 3}}, Buffers::ordinary});
  add_alltoallv(messages, large_, AlltoallvTrial::Counts::on_backend);
  expect_right_with_a_late_member(pes() - 1);
}

TEST_F(TypedKernels, EndRightWhenAMemberIsLateForLlCallsAndRmsNorm) {
  if (pes() == 1 || !are_all_mapped()) GTEST_SKIP() << "the LL protocol needs mapped peers";
  for (const auto& [kind, bytes] :
       {std::pair{Kind::allgather, 100'000}, {Kind::allreduce, 400'000}}) {
    Trials& trials = add_batch();
    add_sum(trials, kind, bytes, Buffers::mixed);
    add_sum(trials, kind, bytes, Buffers::mixed);
  }
  Trials& normalized = add_batch();
  normalized.add<RmsNormTrial>({300, 2048, WARPSHMEM_BFLOAT16, Buffers::mixed});
  normalized.add<RmsNormTrial>({30, 2048});
  expect_right_with_a_late_member(0);
}

// A PE's first kernel can take all its SMs, while it waits for the last kernel of its neighbours.
// There are no more streams, since two that shared a hardware queue would wait for each other.
TEST_F(TypedKernels, OfManyTeamsDoNotStarveEachOtherInOppositeOrders) {
  for (const Buffers buffers : {Buffers::symmetric, Buffers::ordinary}) {
    for (const Kind kind : {Kind::allreduce, Kind::alltoall, Kind::reduce_scatter}) {
      add_sum(add_batch(), kind, large_, buffers);
    }
  }
  for (size_t i = 0; i < kStreams; ++i) {
    add_alltoallv(add_batch(), large_, AlltoallvTrial::Counts::on_backend);
  }
  prepare_all();
  for (size_t i = 0; i < kStreams; ++i) {
    issue_on(me() % 2 == 0 ? i : kStreams - 1 - i);
    // So that the kernel has its SMs before the next one comes.
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  expect_all_right();
}

TEST_F(TypedKernels, HaveNoMoreBlocksThanNvshmemMaxCtasAllows) {
  const char* const setting = std::getenv("NVSHMEM_MAX_CTAS");
  const unsigned most = setting == nullptr ? 64 : std::min(std::stoi(setting), 64);
  Trials& trials = add_batch();
  add_every_typed_call(trials, 100'000, Buffers::mixed);
  add_sum(trials, Kind::allreduce, large_, Buffers::symmetric);
  add_sum(trials, Kind::allgather, large_, Buffers::ordinary);
  trials.prepare();
  const CapturedTrials graph(trials);
  EXPECT_LE(graph.largest_grid(), most);
  const auto multiprocessors =
      static_cast<unsigned>(gpu::attribute(cudaDevAttrMultiProcessorCount));
  const bool takes_many = are_all_mapped() && pes() > 1;
  EXPECT_GE(graph.largest_grid(), takes_many ? std::min({most, multiprocessors, 8U}) : 1);
  graph.replay();
  EXPECT_TRUE(trials.verify());
}

}  // namespace
}  // namespace conformance
