// Streams, graphs, concurrent teams and cooperative launches.
#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <semaphore>
#include <thread>

#include "tests/conformance/gpu/support.h"
#include "tests/conformance/harness/collectives.h"
#include "tests/conformance/harness/copies.h"

namespace conformance {
namespace {

using gpu::check;

constexpr size_t kSmall = 200;
constexpr size_t kLarge = 300'000;

/// Every kind of stream call but g, which returns a value, in a program that can be repeated.
class Workload {
 public:
  explicit Workload(size_t bytes)
      : copies_(Scope::stream, each_copy(bytes)),
        collectives_(Scope::stream, team_, each_family(bytes)) {
    words_.reset_to_zero();
    program_ = copies_.program();
    for (const Program& more : {collectives_.program(), scalars()}) {
      program_.insert(program_.end(), more.begin(), more.end());
    }
  }
  ~Workload() { nvshmem_team_destroy(team_.handle); }

  void prepare() {
    copies_.prepare();
    collectives_.prepare();
  }

  void enqueue() { gpu::enqueue(program_, gpu::stream()); }
  Bytes local_contents() const { return copies_.local().read(); }

  void expect_done(uint64_t runs) const {
    gpu::finish();
    EXPECT_TRUE(copies_.verify());
    EXPECT_TRUE(collectives_.verify(program_));
    Bytes expected(words_.size());
    store(expected, 0, runs);
    store(expected, 8, me() + 1);
    EXPECT_TRUE(words_.holds(expected));
    nvshmem_barrier_all();
  }

 private:
  static std::vector<Copy> each_copy(size_t bytes) {
    std::vector<Copy> copies;
    for (int i = 0; i <= static_cast<int>(Op::iget); ++i) {
      const Element element = usual_element(Op(i));
      copies.push_back(random_copy(Op(i), element, bytes / size_of(element)));
      copies.back().signal_op = NVSHMEM_SIGNAL_SET;
    }
    return copies;
  }

  Program scalars() const {
    auto* const counter = words_.at<uint64_t>();
    const auto wait = [&](Op op, Element element) {
      return Call{.op = op,
                  .element = element,
                  .dst = counter,
                  .src = counter + 2,
                  .count = 2,
                  .signal = counter,
                  .how = NVSHMEM_CMP_GT};
    };
    const int next = neighbour(1);
    return {
        {.op = Op::flush},
        {.op = Op::signal_op, .signal = counter, .value = 1, .how = NVSHMEM_SIGNAL_ADD, .pe = next},
        {.op = Op::p,
         .element = Element::uint64_,
         .dst = counter + 1,
         .value = next + 1U,
         .pe = next},
        wait(Op::signal_wait_until, Element::none),
        wait(Op::wait_until, Element::uint64_),
        wait(Op::wait_until_all, Element::uint64_),
        wait(Op::wait_until_all_vector, Element::uint64_),
        {.op = Op::quiet},
        {.op = Op::sync_all},
        {.op = Op::team_sync, .team = team_.handle},
        {.op = Op::barrier, .team = team_.handle},
        {.op = Op::barrier_all}};
  }

  Team team_ = split(world(), 0, 1, pes());
  Copies copies_;
  Collectives collectives_;
  Buffer words_{4 * sizeof(uint64_t)};  ///< a counter, the target of p, and two zeros
  Program program_;
};

/// Holds up `gpu::stream()` until it is opened, or for two seconds.
class Gate {
 public:
  Gate() {
    const auto wait = [](void* self) {
      Gate& gate = *static_cast<Gate*>(self);
      gate.opened_.try_acquire_for(std::chrono::seconds(2));
      gate.shut_ = false;
    };
    check(cudaLaunchHostFunc(gpu::stream(), wait, this));
  }

  bool is_shut() const { return shut_; }

  /// Also waits for the stream.
  void open() {
    opened_.release();
    gpu::finish();
  }

 private:
  std::binary_semaphore opened_{0};
  std::atomic<bool> shut_ = true;
};

TEST(Streams, CallsReturnAtOnceAndWaitTheirTurn) {
  for (const size_t bytes : {kSmall, kLarge}) {
    Workload workload(bytes);
    workload.prepare();
    const Bytes before = workload.local_contents();
    Gate gate;
    workload.enqueue();
    EXPECT_TRUE(gate.is_shut()) << "a call waited for the stream";
    EXPECT_FALSE(workload.local_contents() != before && gate.is_shut()) << "a get ran early";
    gate.open();
    workload.expect_done(1);
  }
}

// Each kind of call follows a quiet, so that the next quiet has nothing else to wait for. The word
// is read on a stream that the library does not know.
TEST(HostQuiet, WaitsForEachKindOfCallThatStaysQueued) {
  constexpr size_t kWords = size_t{1} << 17;
  constexpr uint64_t kCalls = 200;
  const int me = nvshmem_my_pe();
  Buffer source((kWords + kCalls) * sizeof(uint64_t));
  Buffer destination(kWords * sizeof(uint64_t));
  Bytes counting(source.size());
  for (size_t i = 0; i < kWords + kCalls; ++i) store(counting, i * sizeof(uint64_t), i);
  source.reset(counting);
  destination.reset_to_zero();
  auto* const word = destination.at<uint64_t>();
  const auto word_after = [&](const auto& call) {
    nvshmem_quiet();
    for (uint64_t i = 1; i <= kCalls; ++i) call(source.at<uint64_t>() + i, i);
    nvshmem_quiet();
    uint64_t value = 0;
    platform::copy(&value, word, sizeof value);
    return value;
  };
  EXPECT_EQ(word_after([&](auto* from, auto) { nvshmem_uint64_put_nbi(word, from, kWords, me); }),
            kCalls);
  EXPECT_EQ(word_after([&](auto*, auto i) { nvshmem_uint64_p(word, 2 * i, me); }), 2 * kCalls);
  EXPECT_EQ(word_after([&](auto*, auto) { nvshmem_uint64_atomic_inc(word, me); }), 3 * kCalls);
  EXPECT_EQ(word_after([&](auto* from, auto) { nvshmem_uint64_get_nbi(word, from, kWords, me); }),
            kCalls);
}

TEST(Streams, CallsAreCapturedInAGraphAndReplayed) {
  for (const size_t bytes : {kSmall, kLarge}) {
    Workload workload(bytes);
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t replay = nullptr;
    check(cudaStreamBeginCapture(gpu::stream(), cudaStreamCaptureModeGlobal));
    workload.enqueue();
    check(cudaStreamEndCapture(gpu::stream(), &graph));
    check(cudaGraphInstantiate(&replay, graph, 0));

    // New data before each burst shows that the graph holds none; direct calls go in between.
    uint64_t runs = 0;
    for (const int burst : {1, 0, 1, 2, 40, 1}) {
      workload.prepare();
      for (int i = 0; i < burst; ++i) check(cudaGraphLaunch(replay, gpu::stream()));
      if (burst == 0) workload.enqueue();
      workload.expect_done(runs += std::max(burst, 1));
    }
    check(cudaGraphExecDestroy(replay));
    check(cudaGraphDestroy(graph));
  }
}

SCOPED_SUITE(ConcurrentTeams,
             (std::vector{Scope::stream, Scope::thread, Scope::warp, Scope::block}));

TEST_P(ConcurrentTeams, FinishThoughPesStartThemInOppositeOrder) {
  const Team other = split(world(), 0, 1, pes());
  for (const size_t bytes : {kSmall, large_size(scope()) / pes()}) {
    Collectives first(scope(), world(), each_family(bytes));
    Collectives second(scope(), other, each_family(bytes));
    first.prepare();
    second.prepare();
    const size_t swap = me() % 2;
    std::vector<Program> programs(2);
    programs[swap] = first.program();
    programs[1 - swap] = second.program();
    programs = run_together(scope(), programs);
    EXPECT_TRUE(first.verify(programs[swap]));
    EXPECT_TRUE(second.verify(programs[1 - swap]));
  }
  nvshmem_team_destroy(other.handle);
}

class CooperativeLaunch : public testing::Test {
 protected:
  using Counters = std::array<unsigned, 2>;
  static constexpr unsigned kThreads = 512;

  unsigned largest_grid() {
    int blocks = 0;
    EXPECT_EQ(nvshmemx_collective_launch_query_gridsize(kernel_, kThreads, arguments_, 0, &blocks),
              0);
    return blocks;
  }

  int launch(dim3 grid) {
    return nvshmemx_collective_launch(kernel_, grid, kThreads, arguments_, 0, gpu::stream());
  }

  gpu::Cell<Counters> counters_;

 private:
  const void* kernel_ = reinterpret_cast<void*>(kernels::sync_in_grid);
  void* address_ = counters_.get();
  void* arguments_[1] = {&address_};
};

TEST_F(CooperativeLaunch, AnEmptyGridMeansTheLargestAndAllItsBlocksAreResident) {
  const unsigned blocks = largest_grid();
  EXPECT_GT(blocks, 0U);
  // One PE launches, and the others keep off a GPU that they may share with it.
  if (me() != 0) return std::this_thread::sleep_for(std::chrono::milliseconds(50));
  EXPECT_EQ(launch({0, 0, 0}), 0);
  EXPECT_EQ(counters_.value(), (Counters{blocks, blocks}));
}

TEST_F(CooperativeLaunch, AGridThatIsTooLargeIsRefusedWithoutHarm) {
  const ExpectedErrors quiet;
  EXPECT_EQ(launch(largest_grid() + 1), NVSHMEMX_ERROR_COLLECTIVE_LAUNCH_FAILED);
  EXPECT_EQ(launch(2), 0);
  EXPECT_EQ(counters_.value(), (Counters{2, 2}));
}

TEST_F(CooperativeLaunch, IsOrderedOnItsStream) {
  EXPECT_GE(largest_grid(), 2U);  // which also loads the kernel
  Gate gate;
  EXPECT_EQ(launch(2), 0);
  EXPECT_TRUE(gate.is_shut()) << "the launch waited for the stream";
  Counters early = {};
  platform::copy(&early, counters_.get(), sizeof early);
  EXPECT_FALSE(early[0] != 0 && gate.is_shut()) << "the kernel ran early";
  gate.open();
  EXPECT_EQ(counters_.value(), (Counters{2, 2}));
}

}  // namespace
}  // namespace conformance
