// What only kernels have: block shapes, on-chip memory, caches, and threads that keep the GPU busy.
#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstring>
#include <set>
#include <thread>

#include "tests/conformance/gpu/support.h"
#include "tests/conformance/harness/collectives.h"
#include "tests/conformance/harness/copies.h"

namespace conformance {
namespace {

using namespace std::chrono_literals;
using gpu::Cell;
using gpu::launch;

SCOPED_SUITE(Kernels, (std::vector{Scope::thread, Scope::warp, Scope::block}));

std::vector<Shape> shapes(Scope scope) {
  if (scope == Scope::thread) return {{5, 3, 3}};
  if (scope == Scope::warp) return {{1}, {7}, {5, 3, 2}, {8, 4, 3}, {3, 32}};
  return {{1}, {7}, {5, 3, 2}, {33}, {8, 4, 3}, {11, 3, 7}, {1024}};
}

std::string describe(Shape shape) {
  return testing::PrintToString(std::tie(shape.x, shape.y, shape.z));
}

TEST(DeviceMatrix, HasCodeForEveryOperationAndType) {
  const auto distinct = [](std::initializer_list<Scope> scopes, Op first, Op last) {
    std::pair<std::set<Op>, std::set<Element>> found;
    for (const Scope scope : scopes) {
      for (const Name name : names(scope, first, last)) {
        found.first.insert(name.op);
        found.second.insert(name.element);
      }
    }
    return found;
  };
  for (const auto& [first, last] : {std::pair{Op::put, Op::alltoall},
                                    {Op::and_reduce, Op::prod_reducescatter},
                                    {Op::barrier_all, Op::atomic_fetch},
                                    {Op::wait_until, Op::test_some_vector}}) {
    EXPECT_EQ(distinct({Scope::thread, Scope::warp, Scope::block}, first, last),
              distinct({Scope::host}, first, last));
  }
}

TEST_P(Kernels, CopyInBlocksOfAnyShapeWithManyCallersAtOnce) {
  std::vector<Copy> list;
  for (size_t i = 0; i < 160; ++i) {
    const Op op = Op(i % 8);
    list.push_back(random_copy(op, usual_element(op), random_below(size_t{4} << i % 13)));
  }
  Copies copies(scope(), list);
  for (const Shape shape : shapes(scope())) {
    copies.prepare();
    run_together(scope(), deal(copies.program(), scope() == Scope::thread ? 50 : 7), shape);
    EXPECT_TRUE(copies.verify()) << "blocks of " << describe(shape);
  }
}

TEST_P(Kernels, RunCollectivesInBlocksOfAnyShape) {
  std::vector<Collective> list;
  for (const size_t bytes : {36, 1000, 17000}) {
    for (const Collective& call : each_family(bytes)) list.push_back(call);
  }
  Collectives collectives(scope(), world(), list);
  for (const Shape shape : shapes(scope())) {
    // The last caller of a block makes the calls, while the others have nothing to do.
    const unsigned threads = shape.x * shape.y * shape.z;
    std::vector<Program> programs(scope() == Scope::thread ? threads
                                  : scope() == Scope::warp ? (threads + 31) / 32
                                                           : 1);
    collectives.prepare();
    programs.back() = collectives.program();
    programs.back().push_back({.op = Op::barrier_all});
    EXPECT_TRUE(collectives.verify(run_together(scope(), programs, shape).back()))
        << "blocks of " << describe(shape);
  }
}

TEST_P(Kernels, CopyToAndFromSharedMemoryAndTheStack) {
  std::vector<Copy> list;
  for (int i = 0; i < 40; ++i) {
    for (const Op op : {Op::put, Op::get, Op::put_signal}) {
      const size_t bytes = random_below(kLongestStagedCopy + 1);
      list.push_back(i % 4 == 0 ? Copy{.op = op, .count = bytes}
                                : random_copy(op, Element::mem, bytes));
    }
  }
  Copies copies(scope(), list);
  for (const Staging staging : {Staging::shared, Staging::stack}) {
    if (staging == Staging::stack && scope() != Scope::thread) continue;
    copies.prepare();
    Program program = copies.program();
    for (Call& call : program) call.staging = staging;
    run(scope(), program);
    EXPECT_TRUE(copies.verify()) << (staging == Staging::stack ? "stack" : "shared memory");
  }
}

TEST(Device, AnswersQueriesAsTheHostDoes) {
  const Team team = split(world(), me() % 2, 2, (pes() - 1 - me() % 2) / 2 + 1);
  const Cell<Answers> cell;
  launch(kernels::ask, 1, 1, cell.get(), team.handle, cell.get());
  const Answers answers = cell.value();
  EXPECT_EQ(answers.my_pe, me());
  EXPECT_EQ(answers.n_pes, pes());
  EXPECT_EQ(answers.team_my_pe, team.rank());
  EXPECT_EQ(answers.team_n_pes, team.size());
  EXPECT_EQ(answers.first_member, team.members.front());
  EXPECT_EQ(answers.invalid_my_pe, -1);
  EXPECT_EQ(std::pair(answers.major, answers.minor), std::pair(1, 3));
  EXPECT_EQ(answers.vendor_version, NVSHMEM_VENDOR_VERSION);
  EXPECT_STREQ(answers.name, NVSHMEM_VENDOR_STRING);
  EXPECT_EQ(answers.next_pes_address, nvshmem_ptr(cell.get(), neighbour(1)));
  EXPECT_EQ(answers.bad_pes_address, nullptr);
  EXPECT_EQ(answers.multicast_address, nullptr);
  nvshmem_team_destroy(team.handle);
}

TEST(Device, NeverReadsStaleDataAfterAFlag) {
  constexpr unsigned kBlocks = 4;
  uint64_t rounds = 4000;
  Buffer buffer(kBlocks * sizeof(Mailbox));
  buffer.reset_to_zero();
  const Cell<unsigned> stale;
  Mailbox* mailboxes = buffer.at<Mailbox>();
  unsigned* counter = stale.get();
  void* arguments[] = {&mailboxes, &rounds, &counter};
  EXPECT_EQ(nvshmemx_collective_launch(reinterpret_cast<void*>(kernels::stress_messages), kBlocks,
                                       kStressThreads, arguments, 0, gpu::stream()),
            0);
  EXPECT_EQ(stale.value(), 0U);
  EXPECT_EQ(nvshmem_signal_fetch(&mailboxes[kBlocks - 1].reply), rounds);
}

TEST(Device, GSeesAPeersLaterWrite) {
  const Cell<int> word, seen;
  launch(kernels::poll_with_g, 1, 1, word.get(), seen.get());
  std::this_thread::sleep_for(20ms);
  const int mine = me() + 1;
  platform::copy(word.get(), &mine, sizeof mine);
  EXPECT_EQ(seen.value(), neighbour(1) + 1);
}

TEST(Device, WarpgroupsSynchronizeOnTheirOwnTeams) {
  constexpr unsigned kThreads = 3 * kWarpgroupThreads;
  constexpr unsigned kRounds = 100;
  const Team other = split(world(), 0, 1, pes());
  Buffer inbox(2 * kThreads * sizeof(unsigned));
  inbox.reset_to_zero();
  const Cell<unsigned> stale;
  launch(kernels::sync_in_warpgroups, 1, kThreads, inbox.at<unsigned>(), kRounds,
         NVSHMEM_TEAM_WORLD, other.handle, stale.get());
  EXPECT_EQ(stale.value(), 0U);
  EXPECT_EQ(nvshmem_uint_g(inbox.at<unsigned>() + kThreads - 1, me()), kRounds);
  nvshmem_team_destroy(other.handle);
}

TEST(Device, MaxlocTakesTheLargestXAndOnATieTheSmallestY) {
  for (const size_t count : {1, 40, 2000}) {
    Layout layout;
    const size_t src = layout.add("src", count * sizeof(double2));
    const size_t dst = layout.add("dst", count * sizeof(double2));
    Buffer buffer(layout);
    const Noise noise;
    const auto pair_of = [&](int pe, size_t i) {
      const uint64_t bits = noise.word(pe, i);
      return double2{static_cast<double>(bits % 3) - 5, static_cast<double>(bits / 3 % 1000)};
    };
    Bytes image(buffer.size()), expected(buffer.size());
    for (size_t i = 0; i < count; ++i) {
      const double2 mine = pair_of(me(), i);
      double2 best = mine;
      for (int pe = 0; pe < pes(); ++pe) {
        const double2 other = pair_of(pe, i);
        if (other.x > best.x || (other.x == best.x && other.y < best.y)) best = other;
      }
      std::memcpy(&image[src + i * sizeof mine], &mine, sizeof mine);
      std::memcpy(&expected[src + i * sizeof mine], &mine, sizeof mine);
      std::memcpy(&expected[dst + i * sizeof best], &best, sizeof best);
    }
    buffer.reset(image);
    const Cell<int> status;
    launch(kernels::maxloc, 1, 96, buffer.at<double2>(dst), buffer.at<double2>(src), count,
           status.get());
    EXPECT_EQ(status.value(), 0);
    EXPECT_TRUE(buffer.holds(expected));
  }
}

// The kernel takes every thread slot until this PE's host has made `raise` twice: to the next PE,
// and to itself. So `raise` cannot be served by a kernel.
void expect_progress_on_a_full_gpu(Call raise, Memory source_memory) {
  constexpr unsigned kThreads = 256;
  Buffer source(sizeof(uint64_t), source_memory);
  Bytes one(source.size());
  store(one, 0, 1);
  source.reset(one);
  Buffer started(sizeof(int), Memory::pinned), gave_up(sizeof(int), Memory::device);
  started.reset_to_zero();
  const Bytes never = gave_up.reset_to_zero();
  Buffer words(3 * sizeof(uint64_t));
  words.reset_to_zero();
  auto* const flags = words.at<uint64_t>();

  const int slots = gpu::attribute(cudaDevAttrMultiProcessorCount) *
                    gpu::attribute(cudaDevAttrMaxThreadsPerMultiProcessor);
  launch(kernels::occupy, 2 * pes() * slots / kThreads, kThreads, flags, started.at<int>(),
         gave_up.at<int>());
  // Another PE's blocks may hold the slots, so the start is not waited for long.
  for (int i = 0; i < 50 && std::atomic_ref(*started.at<int>()).load() == 0; ++i) {
    std::this_thread::sleep_for(1ms);
  }
  std::this_thread::sleep_for(2ms);
  for (const int steps : {1, 0}) {
    raise.signal = flags + steps;
    raise.dst = raise.op == Op::put_signal ? flags + 2 : raise.signal;
    raise.src = source.at();
    raise.count = sizeof(uint64_t);
    raise.value = 1;
    raise.how = NVSHMEM_SIGNAL_SET;
    raise.pe = neighbour(steps);
    EXPECT_EQ(perform_on_host(raise), kVoid);
  }
  nvshmem_quiet();
  gpu::finish();
  EXPECT_TRUE(gave_up.read() == never) << "the call waited for the kernel";
}

TEST(FullGpu, HostPutFromHostMemoryCompletes) {
  expect_progress_on_a_full_gpu({.op = Op::put, .element = Element::mem}, Memory::pageable);
}

TEST(FullGpu, HostPutFromTheHeapCompletes) {
  expect_progress_on_a_full_gpu({.op = Op::put, .element = Element::mem}, Memory::heap);
}

TEST(FullGpu, HostPCompletes) {
  expect_progress_on_a_full_gpu({.op = Op::p, .element = Element::uint64_}, Memory::pageable);
}

/// The library does so for a heap in host memory, unless the GPU has native host atomics.
bool sets_signals_by_a_kernel() {
  const char* const kind = std::getenv("NVSHMEM_HEAP_KIND");
  return kind != nullptr && strcasecmp(kind, "SYSMEM") == 0 &&
         gpu::attribute(cudaDevAttrHostNativeAtomicSupported) == 0;
}

TEST(FullGpu, HostPutThatSetsASignalCompletes) {
  if (sets_signals_by_a_kernel()) GTEST_SKIP() << "with this heap it takes a kernel";
  expect_progress_on_a_full_gpu({.op = Op::put_signal, .element = Element::mem}, Memory::pinned);
}

TEST(FullGpu, HostSignalSetCompletes) {
  if (sets_signals_by_a_kernel()) GTEST_SKIP() << "with this heap it takes a kernel";
  expect_progress_on_a_full_gpu({.op = Op::signal_op}, Memory::pageable);
}

// Needs 8 GiB for each PE, so it runs only with --gtest_also_run_disabled_tests.
TEST(Huge, DISABLED_CopiesMoveMoreThanFourGiB) {
  constexpr size_t kWords = (size_t{1} << 29) + 1001;
  constexpr size_t kBytes = kWords * sizeof(uint64_t);
  const Buffer source(kBytes), target(kBytes);
  auto* const src = source.at<uint64_t>();
  auto* const dst = target.at<uint64_t>();
  for (const auto& [scope, op] :
       {std::pair{Scope::host, Op::put}, {Scope::stream, Op::get}, {Scope::block, Op::put_nbi}}) {
    const Cell<unsigned> wrong;
    launch(kernels::write_sequence, 1024, 256, src, kWords, me());
    gpu::check(cudaMemsetAsync(dst, 0, kBytes + sizeof(uint64_t), gpu::stream()));
    gpu::finish();
    nvshmem_barrier_all();
    run(scope,
        {{.op = op,
          .element = Element::mem,
          .dst = dst,
          .src = src,
          .count = kBytes,
          .pe = neighbour(1)}},
        {1024});
    launch(kernels::check_sequence, 1024, 256, dst, kWords, neighbour(is_get(op) ? 1 : -1),
           wrong.get());
    EXPECT_EQ(wrong.value(), 0U) << spelling(scope, op, Element::mem);
    EXPECT_EQ(nvshmem_uint64_g(dst + kWords, me()), 0U);
  }
}

}  // namespace
}  // namespace conformance
