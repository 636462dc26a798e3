// Constants, queries and the heap, as far as a running job shows them.
#include <warpshmem.h>

#include <algorithm>
#include <climits>
#include <numeric>

#include "tests/conformance/harness/copies.h"

namespace conformance {
namespace {

// Python and Triton code hard-code these numbers and layouts.
static_assert(NVSHMEM_CMP_EQ == 0 && NVSHMEM_CMP_NE == 1 && NVSHMEM_CMP_GT == 2 &&
              NVSHMEM_CMP_LE == 3 && NVSHMEM_CMP_LT == 4 && NVSHMEM_CMP_GE == 5);
static_assert(NVSHMEM_SIGNAL_SET == 9 && NVSHMEM_SIGNAL_ADD == 10);
static_assert(NVSHMEM_THREAD_SINGLE == 0 && NVSHMEM_THREAD_FUNNELED == 1 &&
              NVSHMEM_THREAD_SERIALIZED == 2 && NVSHMEM_THREAD_MULTIPLE == 3);
static_assert(NVSHMEM_STATUS_NOT_INITIALIZED == 0 && NVSHMEM_STATUS_IS_BOOTSTRAPPED == 1 &&
              NVSHMEM_STATUS_IS_INITIALIZED == 2 && NVSHMEM_STATUS_LIMITED_MPG == 3 &&
              NVSHMEM_STATUS_FULL_MPG == 4 && NVSHMEM_STATUS_INVALID == INT_MAX);
static_assert(NVSHMEM_TEAM_INVALID == -1 && NVSHMEM_TEAM_WORLD == 0 && NVSHMEM_TEAM_SHARED == 1 &&
              NVSHMEMX_TEAM_NODE == 2 && NVSHMEMX_TEAM_SAME_MYPE_NODE == 3);
static_assert(NVSHMEMX_INIT_THREAD_PES == 1 && NVSHMEMX_INIT_WITH_MPI_COMM == 2 &&
              NVSHMEMX_INIT_WITH_SHMEM == 4 && NVSHMEMX_INIT_WITH_UNIQUEID == 8);
static_assert(NVSHMEMX_SUCCESS == 0 && NVSHMEMX_ERROR_INVALID_VALUE == 1 &&
              NVSHMEMX_ERROR_OUT_OF_MEMORY == 2 && NVSHMEMX_ERROR_NOT_SUPPORTED == 3 &&
              NVSHMEMX_ERROR_SYMMETRY == 4 && NVSHMEMX_ERROR_GPU_NOT_SELECTED == 5 &&
              NVSHMEMX_ERROR_COLLECTIVE_LAUNCH_FAILED == 6 && NVSHMEMX_ERROR_INTERNAL == 7);
static_assert(NVSHMEM_TEAM_CONFIG_MASK_NUM_CONTEXTS == 1 && NVSHMEM_TEAM_CONFIG_MASK_UNIQUEID == 2);
static_assert(NVSHMEM_MAX_NAME_LEN == 256);
static_assert(sizeof(nvshmem_team_t) == 4 && sizeof(nvshmemx_team_uniqueid_t) == 8);
static_assert(sizeof(nvshmemx_uniqueid_t) == 128 && offsetof(nvshmemx_uniqueid_t, internal) == 4);
static_assert(sizeof(nvshmemx_uniqueid_args_t) == 24 &&
              offsetof(nvshmemx_uniqueid_args_t, id) == 8 &&
              offsetof(nvshmemx_uniqueid_args_t, myrank) == 16 &&
              offsetof(nvshmemx_uniqueid_args_t, nranks) == 20);
static_assert(sizeof(nvshmemx_init_args_t) == 128 && offsetof(nvshmemx_init_args_t, uid_args) == 8);
static_assert(sizeof(nvshmemx_init_attr_t) == 144 &&
              offsetof(nvshmemx_init_attr_t, mpi_comm) == 8 &&
              offsetof(nvshmemx_init_attr_t, args) == 16);
static_assert(sizeof(nvshmem_team_config_t) == 64 &&
              offsetof(nvshmem_team_config_t, num_contexts) == 4 &&
              offsetof(nvshmem_team_config_t, uniqueid) == 8);

// The names that a test in a running job cannot call must still link.
[[gnu::used]] constexpr void (*kGlobalExit)(int) = nvshmem_global_exit;
[[gnu::used]] constexpr int (*kGetUniqueId)(nvshmemx_uniqueid_t*) = nvshmemx_get_uniqueid;

TEST(Job, NumbersItsPesFromZero) {
  std::vector<uint64_t> ranks(pes());
  std::iota(ranks.begin(), ranks.end(), 0);
  EXPECT_EQ(gather({static_cast<uint64_t>(me())}), ranks);
  EXPECT_STREQ(warpshmem_backend(), platform::backend());
  EXPECT_STREQ(warpshmem_route(me()), "self");
}

// Processes that each ran as a job of one would pass every other test.
TEST(Job, HasAsManyPesAsWereStarted) {
  const char* started = std::getenv("CONFORMANCE_PES");
  if (started == nullptr) GTEST_SKIP() << "CONFORMANCE_PES is not set";
  EXPECT_EQ(std::to_string(pes()), started);
}

TEST(Job, ReportsTheVersionsOfItsHeaders) {
  int major = 0, minor = 0, patch = 0;
  nvshmem_info_get_version(&major, &minor);
  EXPECT_EQ(std::pair(major, minor), std::pair(1, 3));
  nvshmemx_vendor_get_version_info(&major, &minor, &patch);
  EXPECT_EQ(major * 10000 + minor * 100 + patch, NVSHMEM_VENDOR_VERSION);
  char name[NVSHMEM_MAX_NAME_LEN] = {};
  nvshmem_info_get_name(name);
  EXPECT_STREQ(name, NVSHMEM_VENDOR_STRING);
}

TEST(Job, AsksForSharedMemoryThatAPlainLaunchCanGive) {
  const int barriers = warpshmem_ask_smem(NVSHMEMX_SMEM_BARRIERS_ONLY);
  const int least = warpshmem_ask_smem(NVSHMEMX_SMEM_MINIMUM);
  const int recommended = warpshmem_ask_smem(NVSHMEMX_SMEM_RECOMMENDED);
  EXPECT_TRUE(0 < barriers && barriers < least && least < recommended && recommended < 48 << 10);
  EXPECT_EQ((barriers | least | recommended) % 16, 0) << "a tile after the scratch stays aligned";
}

TEST(Job, InitialisersCarryRevisionAndSize) {
  const nvshmemx_init_attr_t attributes = NVSHMEMX_INIT_ATTR_INITIALIZER;
  const nvshmemx_uniqueid_t id = NVSHMEMX_UNIQUEID_INITIALIZER;
  const nvshmem_team_config_t config = NVSHMEM_TEAM_CONFIG_INITIALIZER;
  EXPECT_EQ(attributes.version, (2 << 16) + 144);
  EXPECT_EQ(attributes.args.version, (2 << 16) + 128);
  EXPECT_EQ(attributes.args.uid_args.version, (1 << 16) + 24);
  EXPECT_EQ(id.version, (1 << 16) + 128);
  EXPECT_EQ(config.version, (2 << 16) + 64);
}

TEST(Job, NamesEachCode) {
  EXPECT_STREQ(nvshmemx_status_string(0), "NVSHMEMX_SUCCESS");
  EXPECT_STREQ(nvshmemx_status_string(6), "NVSHMEMX_ERROR_COLLECTIVE_LAUNCH_FAILED");
  for (int code = -1; code <= 8; ++code) {
    EXPECT_EQ(nvshmemx_status_string(code) == std::string("NVSHMEMX_ERROR_<unknown>"),
              code < 0 || code > 7);
  }
}

TEST(Job, AttributeSettersFillTheirFields) {
  nvshmemx_init_attr_t attributes = NVSHMEMX_INIT_ATTR_INITIALIZER;
  const nvshmemx_uniqueid_t id = NVSHMEMX_UNIQUEID_INITIALIZER;
  int communicator = 0;
  EXPECT_EQ(nvshmemx_set_attr_uniqueid_args(2, 5, &id, &attributes), 0);
  EXPECT_EQ(nvshmemx_set_attr_mpi_comm_args(&communicator, &attributes), 0);
  EXPECT_EQ(attributes.args.uid_args.id, &id);
  EXPECT_EQ(attributes.args.uid_args.myrank, 2);
  EXPECT_EQ(attributes.args.uid_args.nranks, 5);
  EXPECT_EQ(attributes.mpi_comm, &communicator);
}

TEST(Job, OutlivesNestedInitAndFinalize) {
  Copies copies(Scope::host, {{.op = Op::put, .count = 100}});
  nvshmemx_init_attr_t attributes = NVSHMEMX_INIT_ATTR_INITIALIZER;
  int provided = -1, queried = -2;
  EXPECT_EQ(nvshmem_init_thread(NVSHMEM_THREAD_SERIALIZED, &provided), 0);
  EXPECT_EQ(nvshmemx_init_attr(0, &attributes), 0);
  EXPECT_EQ(nvshmemx_hostlib_init_attr(0, &attributes), 0);
  nvshmem_query_thread(&queried);
  EXPECT_GE(provided, NVSHMEM_THREAD_SERIALIZED);
  EXPECT_EQ(queried, provided);
  nvshmemx_hostlib_finalize();
  nvshmem_finalize();
  nvshmem_finalize();
  EXPECT_GE(nvshmemx_init_status(), NVSHMEM_STATUS_IS_INITIALIZED);
  EXPECT_LE(nvshmemx_init_status(), NVSHMEM_STATUS_FULL_MPG);
  EXPECT_TRUE(copies.check());
}

TEST(Heap, NothingIsAllocatedOrFreedWithoutTheOtherPes) {
  if (me() != 0) return;
  EXPECT_EQ(nvshmem_malloc(0), nullptr);
  EXPECT_EQ(nvshmem_calloc(0, 8), nullptr);
  EXPECT_EQ(nvshmem_align(64, 0), nullptr);
  nvshmem_free(nullptr);
}

TEST(Heap, AllocationsAreAlignedAndSymmetric) {
  std::vector<void*> allocations;
  for (const size_t alignment : {0, 8, 0, 4096, 1 << 20, 0}) {
    auto* memory =
        static_cast<int*>(alignment == 0 ? nvshmem_malloc(12) : nvshmem_align(alignment, 12));
    ASSERT_NE(memory, nullptr);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(memory) % (alignment == 0 ? 512 : alignment), 0U);
    const int tag = 1000 * static_cast<int>(allocations.size());
    nvshmem_int_p(memory + 2, tag + me(), neighbour(1));
    nvshmem_barrier_all();
    int received = -1;
    platform::copy(&received, memory + 2, sizeof received);
    EXPECT_EQ(received, tag + neighbour(-1));
    allocations.push_back(memory);
  }
  for (void* memory : allocations) nvshmem_free(memory);
}

TEST(Heap, CallocIsZeroOnEveryPeWhenItReturns) {
  constexpr size_t kBytes = 300'000;
  Buffer(2 * kBytes).reset(Noise());
  void* const memory = nvshmem_calloc(kBytes / 3, 3);
  ASSERT_NE(memory, nullptr);
  Bytes contents(kBytes, 1);
  nvshmem_getmem(contents.data(), memory, kBytes, neighbour(1));
  EXPECT_TRUE(contents == Bytes(kBytes));
  nvshmem_free(memory);
}

TEST(Heap, GrowsWithoutMovingOrChangingEarlierAllocations) {
  constexpr size_t kWords = 20 << 20;
  Copies copies(platform::scopes().back(), {{.op = Op::put, .count = 1000}});
  EXPECT_TRUE(copies.check());
  auto* const memory = static_cast<uint64_t*>(nvshmem_malloc(kWords * sizeof(uint64_t)));
  ASSERT_NE(memory, nullptr);
  EXPECT_TRUE(copies.verify());
  run(platform::scopes().back(), {{.op = Op::signal_op,
                                   .signal = memory + kWords - 1,
                                   .value = static_cast<uint64_t>(me()) + 1,
                                   .how = NVSHMEM_SIGNAL_SET,
                                   .pe = neighbour(1)}});
  EXPECT_EQ(nvshmem_signal_fetch(memory + kWords - 1), neighbour(-1) + 1U);
  nvshmem_free(memory);
}

TEST(Heap, AnImpossibleSizeGivesNullAndDoesNoHarm) {
  const ExpectedErrors quiet;
  EXPECT_EQ(nvshmem_malloc(SIZE_MAX - 100), nullptr);
  EXPECT_EQ(nvshmem_calloc(SIZE_MAX / 2 + 2, 2), nullptr);
  EXPECT_TRUE(Copies(Scope::host, {{.op = Op::get, .count = 100}}).check());
}

TEST(Heap, PtrGivesAPeersBytesOrNull) {
  Buffer buffer(64);
  const Noise noise;
  buffer.reset(noise);
  EXPECT_EQ(nvshmem_ptr(buffer.at(5), me()), buffer.at(5));
  for (int pe = 0; pe < pes(); ++pe) {
    const void* const mapped = nvshmem_ptr(buffer.at(5), pe);
    if (mapped == nullptr) {
      EXPECT_STRNE(warpshmem_route(pe), "p2p");
      continue;
    }
    Bytes seen(20);
    platform::copy(seen.data(), mapped, seen.size());
    EXPECT_EQ(seen, noise.bytes(pe, 5, seen.size()));
  }
  const int outside = 0;
  EXPECT_EQ(nvshmem_ptr(&outside, neighbour(1)), nullptr);
  EXPECT_EQ(nvshmem_ptr(buffer.at(), -1), nullptr);
  EXPECT_EQ(nvshmem_ptr(buffer.at(), pes()), nullptr);
  EXPECT_EQ(nvshmemx_mc_ptr(NVSHMEM_TEAM_WORLD, buffer.at()), nullptr);
}

SCOPED_SUITE(Registered, scopes_with(Op::put));

TEST_P(Registered, BuffersServeAsTheLocalSide) {
  for (const Memory memory : {Memory::pageable, Memory::device, Memory::pinned}) {
    std::vector<Copy> list;
    for (const Op op : {Op::put, Op::get, Op::put_signal_nbi, Op::get_nbi}) {
      for (const size_t count : {9, 300, 9000, 40'000})
        list.push_back(random_copy(op, Element::mem, count));
    }
    Copies copies(scope(), list, memory);
    const Buffer& local = copies.local();
    EXPECT_EQ(nvshmemx_buffer_register(local.at(), local.size()), 0);
    EXPECT_TRUE(copies.check());
    EXPECT_EQ(nvshmemx_buffer_unregister(local.at()), 0);
  }
}

TEST(Registration, UnregisterAllForgetsEveryBuffer) {
  const Buffer first(1 << 16, Memory::pageable), second(1 << 16, Memory::device);
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(nvshmemx_buffer_register(first.at(), first.size()), 0);
    EXPECT_EQ(nvshmemx_buffer_register(second.at(), second.size()), 0);
    nvshmemx_buffer_unregister_all();
  }
  const ExpectedErrors quiet;
  EXPECT_NE(nvshmemx_buffer_unregister(first.at()), 0);
}

}  // namespace
}  // namespace conformance
