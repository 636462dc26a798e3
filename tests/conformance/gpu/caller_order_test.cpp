// Calls keep the order of the program's streams, graphs and contexts.
#include <functional>
#include <optional>
#include <thread>
#include <tuple>

#include "tests/conformance/gpu/contexts.h"
#include "tests/conformance/harness/collectives.h"

namespace conformance {
namespace {

using gpu::check;
using gpu::linger;
using gpu::Words;

TEST(MemoryOperations, AMemsetIsDoneBeforeTheNextHostCall) {
  const Words flag(1, 1);
  if (me() == 0) linger(nullptr);
  check(cudaMemset(flag.get(), 0, sizeof(int)));
  nvshmem_barrier_all();
  if (me() == pes() - 1) nvshmem_int_p(flag.get(), 7, 0);
  nvshmem_barrier_all();
  EXPECT_TRUE(flag.are_all(me() == 0 ? 7 : 0));
}

TEST(MemoryOperations, ACopyIsDoneBeforeTheNextHostCall) {
  const Words fresh(64, 3);
  const Words sums(64, 1);
  linger(nullptr);
  check(cudaMemcpy(sums.get(), fresh.get(), 64 * sizeof(int), cudaMemcpyDefault));
  nvshmem_int_sum_reduce(NVSHMEM_TEAM_WORLD, sums.get(), sums.get(), 64);
  EXPECT_TRUE(sums.are_all(3 * pes()));
}

void sum(const Words& to, const Words& from, cudaStream_t stream,
         nvshmem_team_t team = NVSHMEM_TEAM_WORLD) {
  EXPECT_EQ(nvshmemx_int_sum_reduce_on_stream(team, to.get(), from.get(), to.count(), stream), 0);
}

class Graph {
 public:
  /// What `enqueue` puts on gpu::stream(2).
  explicit Graph(const std::function<void(cudaStream_t)>& enqueue) {
    check(cudaStreamBeginCapture(gpu::stream(2), cudaStreamCaptureModeGlobal));
    enqueue(gpu::stream(2));
    check(cudaStreamEndCapture(gpu::stream(2), &graph_));
    check(cudaGraphInstantiate(&replay_, graph_, 0));
  }
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  // Its end may free GPU memory, which holds up a proxy that shares the context.
  ~Graph() {
    check(cudaDeviceSynchronize());
    check(cudaGraphExecDestroy(replay_));
    check(cudaGraphDestroy(graph_));
  }

  void launch(cudaStream_t stream) const { check(cudaGraphLaunch(replay_, stream)); }

 private:
  cudaGraph_t graph_ = nullptr;
  cudaGraphExec_t replay_ = nullptr;
};

enum class Via { host, stream, graph };

/// On a new team, which no graph has used. The second sum adds up the first one's results.
class TeamOrder : public testing::TestWithParam<std::tuple<Via, Via>> {};

TEST_P(TeamOrder, TheLaterCallFollowsTheEarlierWhicheverStreamIsLate) {
  const Team team = split(world(), 0, 1, pes());
  for (const size_t count : {size_t{8}, size_t{6000}, size_t{100'000}}) {
    for (const size_t late : {size_t{0}, static_cast<size_t>(me() % 2)}) {
      const Words words[] = {Words(count, 1), Words(count, 0), Words(count, 0)};
      const Via ways[] = {std::get<0>(GetParam()), std::get<1>(GetParam())};
      std::optional<Graph> graphs[2];
      for (const size_t i : {1, 0}) {
        if (ways[i] != Via::graph) continue;
        graphs[i].emplace([&](auto stream) { sum(words[i + 1], words[i], stream, team.handle); });
      }
      linger(gpu::stream(late));
      for (const size_t i : {0, 1}) {
        if (ways[i] == Via::graph) graphs[i]->launch(gpu::stream(i));
        if (ways[i] == Via::stream) sum(words[i + 1], words[i], gpu::stream(i), team.handle);
        if (ways[i] != Via::host) continue;
        nvshmem_int_sum_reduce(team.handle, words[i + 1].get(), words[i].get(), count);
      }
      EXPECT_TRUE(words[1].are_all(pes()));
      EXPECT_TRUE(words[2].are_all(pes() * pes()));
    }
  }
  nvshmem_team_destroy(team.handle);
}

const auto kWays = testing::Values(Via::stream, Via::host, Via::graph);
INSTANTIATE_TEST_SUITE_P(, TeamOrder, testing::Combine(kWays, kWays), [](const auto& test) {
  const auto name = [](Via way) {
    return std::string(way == Via::host ? "host" : way == Via::stream ? "stream" : "graph");
  };
  return name(std::get<0>(test.param)) + "_then_" + name(std::get<1>(test.param));
});

class TwoSums : public testing::Test {
 protected:
  void TearDown() override {
    if (IsSkipped()) return;
    EXPECT_TRUE(first_.are_all(pes()));
    EXPECT_TRUE(second_.are_all(pes() * pes()));
  }

  void first(cudaStream_t stream) const {
    linger(stream);
    sum(first_, ones_, stream);
  }
  void second(cudaStream_t stream) const { sum(second_, first_, stream); }

  /// The two sums on two branches of a capture.
  void fork(cudaStream_t stream) const {
    cudaEvent_t event = nullptr;
    check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    check(cudaEventRecord(event, stream));
    check(cudaStreamWaitEvent(gpu::stream(1), event));
    first(gpu::stream(1));
    second(stream);
    check(cudaEventRecord(event, gpu::stream(1)));
    check(cudaStreamWaitEvent(stream, event));
    check(cudaEventDestroy(event));
  }

 private:
  Words ones_{1000, 1};
  Words first_{1000, 0};
  Words second_{1000, 0};
};

TEST_F(TwoSums, FollowEachOtherThoughTheFirstStreamIsDestroyed) {
  for (const bool is_first : {true, false}) {
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    is_first ? first(stream) : second(stream);
    check(cudaStreamDestroy(stream));
  }
}

TEST_F(TwoSums, FollowEachOtherOnThePerThreadStreamsOfTwoThreads) {
  int device = 0;
  check(cudaGetDevice(&device));
  first(cudaStreamPerThread);
  std::thread([&] {
    check(cudaSetDevice(device));
    second(cudaStreamPerThread);
    check(cudaStreamSynchronize(cudaStreamPerThread));
  }).join();
}

TEST_F(TwoSums, FollowEachOtherOnTheBranchesOfOneGraph) {
  Graph([&](auto stream) { fork(stream); }).launch(gpu::stream());
}

TEST_F(TwoSums, FollowEachOtherThoughTheGraphIsCapturedInBetween) {
  first(gpu::stream(0));
  Graph([&](auto stream) { second(stream); }).launch(gpu::stream(1));
}

TEST_F(TwoSums, FollowEachOtherFromAGraphThatAllocates) {
  const Graph graph([&](auto stream) {
    void* scratch = nullptr;
    check(cudaMallocAsync(&scratch, 64, stream));
    nvshmemx_barrier_all_on_stream(stream);
    first(stream);
    check(cudaFreeAsync(scratch, stream));
  });
  graph.launch(gpu::stream(0));
  second(gpu::stream(1));
  check(cudaDeviceSynchronize());
}

#if CUDA_VERSION >= 12050

/// Captures a conditional node that is always taken, whose body `enqueue` puts on gpu::stream().
void capture_conditional(cudaStream_t stream, const std::function<void(cudaStream_t)>& enqueue) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  cudaGraph_t graph = nullptr;
  check(cudaStreamGetCaptureInfo(stream, &status, nullptr, &graph));
  cudaGraphNodeParams node = {};
  node.type = cudaGraphNodeTypeConditional;
  node.conditional.type = cudaGraphCondTypeIf;
  node.conditional.size = 1;
  check(cudaGraphConditionalHandleCreate(&node.conditional.handle, graph, 1,
                                         cudaGraphCondAssignDefault));
  cudaGraphNode_t added = nullptr;
#if CUDA_VERSION >= 13000
  check(cudaGraphAddNode(&added, graph, nullptr, nullptr, 0, &node));
  check(cudaStreamUpdateCaptureDependencies(stream, &added, nullptr, 1));
#else
  check(cudaGraphAddNode(&added, graph, nullptr, 0, &node));
  check(cudaStreamUpdateCaptureDependencies(stream, &added, 1));
#endif
  cudaGraph_t body = node.conditional.phGraph_out[0];
  check(cudaStreamBeginCaptureToGraph(gpu::stream(), body, nullptr, nullptr, 0,
                                      cudaStreamCaptureModeGlobal));
  enqueue(gpu::stream());
  check(cudaStreamEndCapture(gpu::stream(), &body));
}

TEST_F(TwoSums, FollowEachOtherInTheBodyOfAConditionalNode) {
  Graph([&](auto stream) {
    capture_conditional(stream, [&](auto body) { fork(body); });
  }).launch(gpu::stream());
}

TEST_F(TwoSums, FollowEachOtherFromAGraphThatHasAConditionalNode) {
  const Graph graph([&](auto stream) {
    capture_conditional(stream, [&](auto body) { linger(body); });
    first(stream);
  });
  graph.launch(gpu::stream(0));
  second(gpu::stream(1));
  check(cudaDeviceSynchronize());
}

TEST_F(TwoSums, FollowEachOtherFromAGreenContextThatIsThenDestroyed) {
  if (!gpu::GreenContext::is_possible()) GTEST_SKIP() << "needs all the SMs";
  {
    gpu::GreenContext green;
    green.make_current();
    first(nullptr);
    check(cudaStreamSynchronize(nullptr));
  }
  second(nullptr);
}

TEST_F(TwoSums, FollowEachOtherOnTheDefaultStreamsOfThePrimaryAndAGreenContext) {
  if (!gpu::GreenContext::is_possible()) GTEST_SKIP() << "needs all the SMs";
  gpu::GreenContext green;
  first(nullptr);
  green.make_current();
  second(nullptr);
  check(cudaStreamSynchronize(nullptr));
}

#endif

TEST(TeamsInGraphs, OverlapThoughPesLaunchThemInOppositeOrder) {
  const Team other = split(world(), 0, 1, pes());
  const Words words[] = {Words(100, 1), Words(100, 2)};
  const Graph graphs[] = {
      Graph([&](auto stream) { sum(words[0], words[0], stream); }),
      Graph([&](auto stream) { sum(words[1], words[1], stream, other.handle); })};
  for (const size_t i : {0, 1}) graphs[(i + me()) % 2].launch(gpu::stream(i));
  EXPECT_TRUE(words[0].are_all(pes()));
  EXPECT_TRUE(words[1].are_all(2 * pes()));
  nvshmem_team_destroy(other.handle);
}

/// Each kind of call must follow the late work of `stream`, and be waited for with it.
void expect_calls_ordered_on(cudaStream_t stream, const Words& sums, const Words& inbox) {
  linger(stream);
  gpu::fill(sums.get(), sums.count(), 3, stream);
  sum(sums, sums, stream);
  nvshmemx_int_put_on_stream(inbox.get(), sums.get(), inbox.count(), neighbour(1), stream);
  nvshmemx_barrier_all_on_stream(stream);
  std::vector<int> seen(inbox.count());
  check(cudaMemcpyAsync(seen.data(), inbox.get(), seen.size() * sizeof(int), cudaMemcpyDefault,
                        stream));
  check(cudaStreamSynchronize(stream));
  EXPECT_EQ(seen, std::vector<int>(inbox.count(), 3 * pes()));
}

TEST(DefaultStreams, AreThoseOfASecondContextWhileItIsCurrent) {
  if (!gpu::heap_has_default_kind()) GTEST_SKIP() << "only a VMM heap serves every context";
  if (pes() > 4) GTEST_SKIP() << "MPS has room for few more contexts";
  const Words sums(50'000, 1);
  const Words inbox(100, 0);
  const gpu::SecondContext second;
  expect_calls_ordered_on(nullptr, sums, inbox);
}

#if CUDA_VERSION >= 12050

TEST(DefaultStreams, AreThoseOfAGreenContextWhileItIsCurrent) {
  if (!gpu::GreenContext::is_possible()) GTEST_SKIP() << "needs all the SMs";
  for (cudaStream_t stream : {cudaStream_t{}, cudaStreamLegacy}) {
    const Words sums(50'000, 1);
    const Words inbox(100, 0);
    gpu::GreenContext green;
    green.make_current();
    expect_calls_ordered_on(stream, sums, inbox);
  }
}

TEST(GreenContexts, SizeACooperativeLaunchByTheirOwnSms) {
  if (!gpu::GreenContext::is_possible()) GTEST_SKIP() << "needs all the SMs";
  constexpr unsigned kThreads = 512;
  const void* const kernel = reinterpret_cast<void*>(kernels::sync_in_grid);
  int per_sm = 0;
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&per_sm, kernel, kThreads, 0));
  for (const bool is_current : {false, true}) {
    const Words counters(2, 0);
    if (me() != 0) continue;
    gpu::GreenContext green;
    const int expected = per_sm * static_cast<int>(green.multiprocessors());
    void* address = counters.get();
    void* arguments[] = {&address};
    if (is_current) {
      green.make_current();
      int blocks = 0;
      nvshmemx_collective_launch_query_gridsize(kernel, kThreads, arguments, 0, &blocks);
      EXPECT_EQ(blocks, expected);
    }
    cudaStream_t stream = is_current ? nullptr : green.stream();
    EXPECT_EQ(nvshmemx_collective_launch(kernel, {0, 0, 0}, kThreads, arguments, 0, stream), 0);
    EXPECT_TRUE(counters.are_all(expected));
  }
}

#endif

}  // namespace
}  // namespace conformance
