// A kernel's tiles, regions, counted signals and transport policies, on CPU threads over the real
// transports. Every PE runs the same tests in step.
#include <unistd.h>

#include <thread>

#include "core/job/job.h"
#include "runtime/bootstrap/bootstrap.h"
#include "tests/protocol/groups.h"
#include "tests/protocol/tma_model.h"
#include "tests/tiles/player.h"
#include "warpshmem/api/policy_caller.h"
#include "warpshmem/transport/router.h"

namespace warpshmem::testing {
namespace {

using BlockCaller = Caller<ProgramBlock, Router>;

constexpr unsigned kSecondsForEachTest = 240;
constexpr nvshmemx_region_attrs_t kBatching = {NVSHMEMX_REGION_HINT_BATCH_RMA, {}};

Job* job = nullptr;

class OnRealRoutes : public ::testing::Test {
 protected:
  OnRealRoutes() { alarm(kSecondsForEachTest); }
  ~OnRealRoutes() override {
    barrier(alone);
    job->started().heap().free(data);
  }

  void by_block(const std::function<void(const BlockCaller&)>& program) const {
    constexpr unsigned kThreads = 2;
    GroupBarrier shared;
    pthread_barrier_init(&shared.barrier, nullptr, kThreads);
    std::thread second(program, BlockCaller({{1, kThreads, &shared}}, routes));
    program({{{0, kThreads, &shared}}, routes});
    second.join();
    pthread_barrier_destroy(&shared.barrier);
  }
  static void barrier(const BlockCaller& caller) {
    caller.collective(CollectiveOf<CallKind::barrier>{{CallKind::barrier, NVSHMEM_TEAM_WORLD}});
  }
  static void await(const BlockCaller& caller, const std::uint64_t* word, std::uint64_t value) {
    caller.wait(condition_on(true, WaitCondition::Goal::value, word, NVSHMEM_CMP_EQ, value));
  }
  [[nodiscard]] bool is_mapped(int pe) const { return state.routes[pe].data == TransportId::p2p; }

  const DeviceState& state = job->started().host_state();
  const Router routes{state};
  const BlockCaller alone{{}, routes};
  const int next = (state.my_pe + 1) % state.n_pes;
  const int previous = (state.my_pe + state.n_pes - 1) % state.n_pes;
  char* const data = static_cast<char*>(job->started().heap().allocate(
      {"nvshmem_calloc", TileScenario::kMostBytes, SymmetricHeap::kDefaultAlignment, true}));
  std::uint64_t* const words = reinterpret_cast<std::uint64_t*>(data);
};

TEST_F(OnRealRoutes, TilesMatchSerialCode) {
  const char* const rounds = std::getenv("TILE_ROUNDS");
  const auto scenarios = tile_scenarios(static_cast<unsigned>(state.n_pes),
                                        rounds == nullptr ? 4 : std::stoi(rounds), 1);
  Image ordinary(TileScenario::kMostBytes);
  by_block([&](const BlockCaller& caller) {
    for (const TileScenario& scenario : scenarios) {
      play_tiles(caller, NVSHMEM_TEAM_WORLD, scenario, data, ordinary.data());
    }
  });
}

TEST_F(OnRealRoutes, AGroupsFenceOrQuietCoversEachThreadsPut) {
  constexpr std::size_t kEach = 500;
  by_block([&](const BlockCaller& caller) {
    const std::size_t own = 1 + caller.group().rank() * kEach;
    for (std::uint64_t round = 1; round <= 6; ++round) {
      std::fill_n(words + 4096 + own, kEach, round);
      alone.put(words + own, words + 4096 + own, {kEach, 8}, {next}, Completion::at_quiet);
      round % 2 == 0 ? caller.group_fence() : caller.group_quiet();
      if (caller.group().rank() == 1) alone.store(words, round, 8, {next});
      await(caller, words, round);
      EXPECT_EQ(std::count(words + 1, words + 1 + 2 * kEach, round), 2 * kEach);
      barrier(caller);
    }
  });
}

TEST_F(OnRealRoutes, ACountedPutAddsItsBytesAfterThem) {
  std::fill_n(words + 1024, 512, state.my_pe + 1);
  *words = std::uint64_t{0} - 1024;
  by_block([&](const BlockCaller& caller) {
    const auto put = [&](std::uint64_t* to, std::size_t bytes, std::uint64_t* counter, int pe) {
      return caller.put_counted(to, words + 1024, bytes, counter, {pe});
    };
    barrier(caller);
    EXPECT_EQ(put(words + 32, 24, words, next), 1);
    EXPECT_EQ(put(words + 33, 16, words, next), 1);
    EXPECT_EQ(put(words + 32, 16, words + 2, next), 1);
    EXPECT_EQ(put(words + 32, 512, words + 64, next), 1);
    EXPECT_EQ(put(words + 32, 16, words, state.n_pes), 1);
    EXPECT_EQ(put(nullptr, 16, words, next), 1);
    EXPECT_EQ(put(words + 32, 4096, words, next), 0);
    caller.wait(counter_reaches(words, 3072));
    EXPECT_EQ(std::count(words + 32, words + 32 + 512, previous + 1), 512);
    barrier(caller);
    EXPECT_EQ(load_relaxed(words, 8), 3072);
  });
}

TEST_F(OnRealRoutes, ABlockIsInOneRegionAtATime) {
  const std::uint64_t own = 77;
  by_block([&](const BlockCaller& caller) {
    const auto is_active = [&](std::uint32_t hints, std::uint64_t block) {
      int answer = -1;
      return caller.is_in_region(hints, &answer, block) == 0 ? answer : -1;
    };
    std::uint64_t handle = 0;
    std::uint64_t other = 0;
    const nvshmemx_region_attrs_t unknown = {2, {}};
    EXPECT_EQ(caller.start_region(caller.group().rank() == 1 ? nullptr : &handle, nullptr, own), 1);
    EXPECT_EQ(caller.start_region(&handle, &unknown, own), 1);
    EXPECT_EQ(caller.stop_region(0, own), 1);
    for (const nvshmemx_region_attrs_t* attributes : {&kBatching, {}}) {
      EXPECT_EQ(is_active(0, own), 0);
      EXPECT_EQ(caller.start_region(&handle, attributes, own), 0);
      EXPECT_EQ(is_active(0, own), 1);
      EXPECT_EQ(is_active(1, own), attributes == nullptr ? 0 : 1);
      EXPECT_EQ(is_active(2, own), -1);
      EXPECT_EQ(is_active(0, own + 1), 0);
      EXPECT_EQ(caller.start_region(&other, attributes, own), 1);
      EXPECT_EQ(caller.stop_region(handle + 1, own), 1);
      EXPECT_EQ(caller.stop_region(handle, own), 0);
    }
  });
  // A GPU holds up to some 5000 blocks at once.
  const std::uint64_t first = std::uint64_t{5} << 36;
  std::vector<std::uint64_t> handles;
  int code = 0;
  for (std::uint64_t handle = 0;
       (code = alone.start_region(&handle, nullptr, first + handles.size())) == 0;) {
    handles.push_back(handle);
  }
  EXPECT_EQ(code, NVSHMEMX_ERROR_OUT_OF_MEMORY);
  EXPECT_GT(handles.size(), 6000);
  for (std::size_t i = 0; i < handles.size(); ++i)
    EXPECT_EQ(alone.stop_region(handles[i], first + i), 0);
}

TEST_F(OnRealRoutes, ARegionsEndSendsItsPutsWithFewDoorbells) {
  constexpr std::uint64_t kPuts = 40;
  const bool rings = routes.has_ibgda() && !is_mapped(next);
  const auto sum_over_pairs = [&](std::uint32_t ibgda::QueuePair::* counter) {
    std::uint32_t sum = 0;
    for (std::uint32_t i = 0; i < state.ibgda.pairs_per_pe; ++i) {
      sum += load_relaxed(state.ibgda.pairs[next * state.ibgda.pairs_per_pe + i].*counter);
    }
    return sum;
  };
  std::uint64_t handle = 0;
  std::uint64_t doorbells = 0;
  ASSERT_EQ(alone.start_region(&handle, &kBatching), 0);
  for (std::uint64_t i = 0; i < kPuts; ++i) {
    const std::uint32_t rung = sum_over_pairs(&ibgda::QueuePair::rung);
    words[1024 + i] = i + 1;
    alone.put(words + i, words + 1024 + i, {1, 8}, {next}, Completion::batched);
    doorbells += rung != sum_over_pairs(&ibgda::QueuePair::rung) ? 1 : 0;
  }
  EXPECT_EQ(alone.stop_region(handle), 0);
  EXPECT_EQ(sum_over_pairs(&ibgda::QueuePair::rung), sum_over_pairs(&ibgda::QueuePair::reserved));
  EXPECT_LE(doorbells, rings ? 3 : 0);
  for (std::uint64_t i = 0; i < kPuts; ++i) await(alone, words + i, i + 1);

  // A quiet inside a region completes what is held.
  alone.get(words + 2048, words + 1024, {kPuts, 8}, {previous}, Completion::batched);
  alone.put(words + 512, words + 1024, {kPuts, 8}, {next}, Completion::batched);
  alone.quiet();
  EXPECT_EQ(words[2048 + kPuts - 1], kPuts);
  EXPECT_EQ(alone.load(words + 512 + kPuts - 1, 8, {next}), kPuts);
}

class Policies : public OnRealRoutes {
 protected:
  /// Sends words to every PE in turn, and gets them back. `code_to(pe)` is what that should give.
  template <Policy Chosen>
  void try_policy(const std::function<int(int)>& code_to) const {
    by_block([&](const BlockCaller& caller) {
      const PolicyCaller<BlockCaller, Chosen> policy(caller, true);
      for (int step = 0; step < state.n_pes; ++step) {
        const int to = (state.my_pe + step) % state.n_pes;
        const int from = (state.my_pe + state.n_pes - step) % state.n_pes;
        if (caller.group().rank() == 0) {
          std::fill_n(words, 20'000, 0);
          std::fill_n(words + 20'000, 5000, state.my_pe + 1);
        }
        barrier(caller);
        const Signal signal = {words, 5, NVSHMEM_SIGNAL_ADD};
        const PolicyTransfer put = {true, words + 2, words + 20'000, 40'000, to, true, signal};
        EXPECT_EQ(policy.capability(put), code_to(to));
        EXPECT_EQ(policy.transfer(put, Completion::at_quiet), code_to(to));
        if (code_to(from) == 0) await(caller, words, 5);
        EXPECT_EQ(std::count(words + 2, words + 5002, from + 1), code_to(from) == 0 ? 5000 : 0);
        barrier(caller);
        EXPECT_EQ(policy.signal(signal, to), code_to(to));
        EXPECT_EQ(
            policy.transfer({false, words + 2, words + 10'000, 40'000, to}, Completion::blocking),
            code_to(to));
        EXPECT_EQ(std::count(words + 10'000, words + 15'000, state.my_pe + 1),
                  code_to(to) == 0 ? 5000 : 0);
        barrier(caller);
        EXPECT_EQ(load_relaxed(words, 8), code_to(from) == 0 ? 10 : 0);
        caller.group().sync();
      }
      EXPECT_EQ(policy.quiet(), code_to(state.my_pe));
      EXPECT_EQ(policy.fence(), code_to(state.my_pe));
      EXPECT_EQ(policy.flush(), code_to(state.my_pe));
    });
  }
};

TEST_F(Policies, MoveDataOrSayThatTheyHaveNoRoute) {
  try_policy<Policy::any>([](int /*pe*/) { return 0; });
  try_policy<Policy::mapped>([&](int pe) { return is_mapped(pe) ? 0 : 3; });
  try_policy<Policy::network>([&](int /*pe*/) { return routes.has_network() ? 0 : 3; });
  try_policy<Policy::endpoints>([](int /*pe*/) { return 3; });
}

TEST_F(Policies, GiveTheWholeGroupTheHighestCode) {
  by_block([&](const BlockCaller& caller) {
    const PolicyCaller<BlockCaller, Policy::any> policy(caller, true);
    std::uint64_t outside = 0;
    const std::uint64_t* const null_for_one = caller.group().rank() == 1 ? nullptr : words;
    for (const PolicyTransfer& bad : {PolicyTransfer{true, words, words, 8, -1},
                                      {true, words, words, 8, state.n_pes},
                                      {false, &outside, words, 8, next},
                                      {true, words, words, std::size_t{1} << 40, next},
                                      {true, words, null_for_one, 8, next},
                                      {true, words, words, 8, next, true, {words, 1, 3}},
                                      {true, words, words, 8, next, true, {&outside, 1, 9}}}) {
      EXPECT_EQ(policy.transfer(bad, Completion::blocking), 1);
    }
    EXPECT_EQ(policy.transfer({true, words, nullptr, 0, next}, Completion::blocking), 0);
    const PolicyCaller<BlockCaller, Policy::endpoints> absent(caller, true);
    EXPECT_EQ(absent.capability({true, words, null_for_one, 8, next}), 3);
  });
}

TEST_F(Policies, OfTheTmaNeedALoanAndWholeVectors) {
  using ByTma = PolicyCaller<BlockCaller, Policy::tma, ModelTma, true>;
  const ByTma block(alone, true);
  const ByTma warp(alone, false);
  const int me = state.my_pe;
  Random random(5);
  Image shared = noise(random, 16 << 10);
  char* const tile = shared.data() + 8192;
  ModelTma::shared_memory = shared;
  EXPECT_EQ(block.capability({true, data, tile, 4096, me}), 3);
  TmaScratch<ModelTma>::set(shared.data(), Staging::kLine);
  EXPECT_EQ(block.capability({true, data, data + 4096, 4096, me}), 3);
  EXPECT_EQ(block.capability({true, data, tile, 4096, next}), is_mapped(next) ? 0 : 3);
  EXPECT_EQ(block.capability({true, data, tile, 4100, me}), 1);
  EXPECT_EQ(warp.capability({false, data, tile, 4096, me}), 1);

  TmaScratch<ModelTma>::set(shared.data(), 8192);
  EXPECT_EQ(warp.transfer({true, data, tile, 4096, me}, Completion::blocking), 0);
  EXPECT_EQ(block.transfer({true, data + 4096, data, 4096, me}, Completion::blocking), 0);
  EXPECT_EQ(block.transfer({false, data + 4096, tile + 4096, 4096, me}, Completion::blocking), 0);
  EXPECT_EQ(ModelTma::stored_bytes, 2 * 4096);
  EXPECT_TRUE(std::equal(tile, tile + 4096, tile + 4096) && ModelTma::is_at_rest());
}

}  // namespace
}  // namespace warpshmem::testing

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): that fails the test
  using namespace warpshmem;       // NOLINT(google-build-using-namespace): main is global
  ::testing::InitGoogleTest(&argc, argv);
  std::vector<std::string> problems;
  const Settings settings = load_settings(problems);
  Job job(settings, join_by_launcher(settings), ErrorHandler::exit_process());
  job.bootstrap(problems);
  job.start_if_ready(-1);
  job.follow_remote_aborts();
  warpshmem::testing::job = &job;
  const int status = RUN_ALL_TESTS();
  job.finalize();
  return status;
}
