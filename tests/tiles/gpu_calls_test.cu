// Regions, counted signals, transport policies, the group forms of quiet and fence, and launches
// with attributes, on a GPU.
#define NVSHMEMX_ENABLE_TRANSPORT_POLICY
#define WARPSHMEM_REGIONS
#define WARPSHMEM_TMA
#include <cooperative_groups.h>
#include <unistd.h>
#include <warpshmem.h>

#include <filesystem>

#include "tests/tiles/gpu_support.cuh"

namespace warpshmem::testing {
namespace {

constexpr int kThreads = 128;
constexpr int kWords = 2048;

/// The symmetric memory of a test.
struct Mailbox {
  alignas(256) uint64_t signal;
  alignas(256) uint64_t inbox[kWords];
  uint64_t outbox[kWords];
  uint64_t fetched[kWords];
};

__device__ int next_pe() { return (nvshmem_my_pe() + 1) % nvshmem_n_pes(); }
__device__ int previous_pe() { return (nvshmem_my_pe() + nvshmem_n_pes() - 1) % nvshmem_n_pes(); }
__device__ uint64_t word_of(int pe, int index) { return 1 + 100'000 * pe + index; }

__device__ void fill(uint64_t* words) {
  for (int i = threadIdx.x; i < kWords; i += blockDim.x) words[i] = word_of(nvshmem_my_pe(), i);
  __syncthreads();
}
__device__ bool are_from(int pe, const uint64_t* words) {
  bool all = true;
  for (int i = threadIdx.x; i < kWords; i += blockDim.x) all = all && words[i] == word_of(pe, i);
  return all;
}

void launch(void (*kernel)(Mailbox*, int*), int blocks = 1) {
  const SymmetricBuffer<Mailbox> boxes(blocks);
  const SymmetricBuffer<int> failures(1);
  kernel<<<blocks, kThreads>>>(boxes.get(), failures.get());
  nvshmemx_barrier_all_on_stream(nullptr);
  expect_kernel_passed(failures);
}

template <int Ordering>
__global__ void order_as_group(Mailbox* box, int* failures) {
  constexpr bool kByWarp = Ordering < 2;
  fill(box->outbox);
  if (!kByWarp || threadIdx.x < 32) {
    for (int i = threadIdx.x; i < kWords; i += kByWarp ? 32 : kThreads) {
      nvshmem_uint64_put_nbi(box->inbox + i, box->outbox + i, 1, next_pe());
    }
    if (Ordering == 0) nvshmemx_fence_warp();
    if (Ordering == 1) nvshmemx_quiet_warp();
    if (Ordering == 2) nvshmemx_fence_block();
    if (Ordering == 3) nvshmemx_quiet_block();
    if (threadIdx.x == 17) nvshmem_uint64_p(&box->signal, 1, next_pe());
  }
  nvshmem_signal_wait_until(&box->signal, NVSHMEM_CMP_EQ, 1);
  REQUIRE(are_from(previous_pe(), box->inbox));
}

TEST(GpuGroups, OrderEveryThreadsPuts) {
  for (const auto kernel :
       {order_as_group<0>, order_as_group<1>, order_as_group<2>, order_as_group<3>}) {
    launch(kernel);
  }
}

__global__ void put_in_region(Mailbox* boxes, int* failures) {
  Mailbox* const box = boxes + blockIdx.x;
  const nvshmemx_region_attrs_t batching = {NVSHMEMX_REGION_HINT_BATCH_RMA, {}};
  nvshmemx_region_handle_t handle = 0;
  int active = -1;
  fill(box->outbox);
  REQUIRE(nvshmemx_region_is_active(0, &active) == 0 && active == 0);
  REQUIRE(nvshmemx_region_start_block(&handle, &batching) == 0);
  REQUIRE(nvshmemx_region_is_active(batching.hints, &active) == 0 && active == 1);
  REQUIRE(nvshmemx_region_start_block(&handle, nullptr) == NVSHMEMX_ERROR_INVALID_VALUE);
  for (int i = threadIdx.x / 32 * 64; i < kWords; i += kThreads / 32 * 64) {
    nvshmemx_uint64_put_nbi_warp(box->inbox + i, box->outbox + i, 64, next_pe());
  }
  REQUIRE(nvshmemx_region_stop_block(handle + 1) == NVSHMEMX_ERROR_INVALID_VALUE);
  REQUIRE(nvshmemx_region_stop_block(handle) == 0);
  REQUIRE(nvshmemx_region_is_active(0, &active) == 0 && active == 0);
  for (int i = threadIdx.x; i < kWords; i += kThreads) {
    nvshmem_uint64_wait_until(box->inbox + i, NVSHMEM_CMP_EQ, word_of(previous_pe(), i));
  }
}

TEST(GpuRegions, SendTheirPutsWithNoQuiet) { launch(put_in_region, 6); }

__global__ void put_counted(Mailbox* box, int* failures) {
  __shared__ __align__(16) uint64_t tile[kWords];
  const auto put = [&](const uint64_t* from, int first, size_t bytes) {
    return nvshmemx_putmem_signal_counted_nbi_block(box->inbox + first, from + first, bytes,
                                                    &box->signal, next_pe());
  };
  fill(tile);
  fill(box->outbox);
  REQUIRE(put(tile, 0, 24) == NVSHMEMX_ERROR_INVALID_VALUE);
  REQUIRE(put(tile, 0, 4 * kWords) == 0);
  REQUIRE(put(box->outbox, kWords / 2, 4 * kWords) == 0);
  nvshmemx_signal_counted_wait_until(&box->signal, 8 * kWords);
  REQUIRE(are_from(previous_pe(), box->inbox));
  REQUIRE(nvshmemx_signal_counted_load(&box->signal) == 8 * kWords);
  __syncthreads();
  if (threadIdx.x != 0) return;
  nvshmemx_signal_counted_reset(&box->signal);
  REQUIRE(nvshmemx_signal_counted_load(&box->signal) == 0);
}

TEST(GpuCountedSignals, CountBytesFromSharedAndGlobalMemory) { launch(put_counted); }

namespace addressing = nvshmemx::addressing;
namespace transport = nvshmemx::transport_policy;

/// In the jobs of this test all peers have one route.
template <class A, class P, bool NeedsMapping, bool NeedsNetwork, bool NeedsTma = false>
__global__ void by_policy(Mailbox* box, int* failures) {
  constexpr auto kBlock = nvshmemx::threadgroup::block;
  __shared__ __align__(128) char scratch[8192];
  const bool is_mapped = nvshmem_ptr(box, next_pe()) != nullptr;
  bool has_tma = false;
#if __CUDA_ARCH__ >= 900
  has_tma = !warpshmem_module_state.is_tma_off;
#endif
  const int code = (is_mapped ? NeedsNetwork : NeedsMapping) || (NeedsTma && !has_tma) ? 3 : 0;
  nvshmemx_give_smem(scratch, sizeof scratch);
  fill(box->outbox);
  REQUIRE(nvshmemx_rma_capability<A, P, kBlock>(box->inbox, box->outbox, 16, next_pe()) == code);
  REQUIRE(nvshmemx_rma_capability<A, P, kBlock, nvshmemx::memory_space::dest::global>(
              box->inbox, box->outbox, 16, -1) == 1);
  REQUIRE(nvshmemx_put_signal_nbi<uint64_t, A, P, kBlock>(box->inbox, box->outbox, kWords,
                                                          &box->signal, 1, NVSHMEM_SIGNAL_ADD,
                                                          next_pe()) == code);
  if (code == 0) {
    REQUIRE(nvshmemx_fence<A, P, kBlock>() == 0);
    REQUIRE(nvshmemx_signal_op<A, P, kBlock>(&box->signal, 1, NVSHMEM_SIGNAL_ADD, next_pe()) == 0);
    nvshmem_signal_wait_until(&box->signal, NVSHMEM_CMP_EQ, 2);
    REQUIRE(are_from(previous_pe(), box->inbox));
    REQUIRE(nvshmemx_get_nbi<uint64_t, A, P, kBlock>(box->fetched, box->outbox, kWords,
                                                     previous_pe()) == 0);
    REQUIRE(nvshmemx_quiet<A, P, kBlock>() == 0);
    REQUIRE(are_from(previous_pe(), box->fetched));
  }
  __syncthreads();
  nvshmemx_release_smem();
}

TEST(GpuPolicies, MoveDataOrSayThatTheyHaveNoRoute) {
  launch(by_policy<addressing::Auto, transport::Auto, false, false>);
  launch(by_policy<addressing::Pointer, transport::SM, true, false>);
  launch(by_policy<addressing::Pointer, transport::TMA, true, false, true>);
  launch(by_policy<addressing::Auto, transport::Network, false, true>);
  launch(by_policy<addressing::CFT, transport::TMA, true, true>);
}

/// CUDA may call the grid of a plain launch valid too. Only its size shows that it is plain.
__global__ void look_at_launch(bool is_cooperative, int* failures) {
  if (!is_cooperative) return;
  REQUIRE(cooperative_groups::this_grid().is_valid());
  cooperative_groups::this_grid().sync();
}

TEST(GpuLaunches, AreCooperativeUnlessAnAttributeSaysOtherwise) {
  const SymmetricBuffer<int> failures(1);
  const auto try_launch = [&](unsigned blocks, cudaLaunchAttribute* attribute,
                              bool is_cooperative) {
    int* place = failures.get();
    void* arguments[] = {&is_cooperative, &place};
    const nvshmemx_collective_launch_attr_t attributes = {
        {blocks, kThreads, 0, nullptr, attribute, attribute == nullptr ? 0U : 1U}};
    const int code = nvshmemx_collective_launch_attr(
        &attributes, reinterpret_cast<const void*>(look_at_launch), arguments);
    expect_kernel_passed(failures);
    return code;
  };
  cudaLaunchAttribute priority = {};
  priority.id = cudaLaunchAttributePriority;
  cudaLaunchAttribute plain = {};
  plain.id = cudaLaunchAttributeCooperative;
  EXPECT_EQ(try_launch(4, nullptr, true), 0);
  EXPECT_EQ(try_launch(4, &priority, true), 0);
  EXPECT_EQ(try_launch(1 << 16, &priority, true), NVSHMEMX_ERROR_COLLECTIVE_LAUNCH_FAILED);
  EXPECT_EQ(try_launch(1 << 16, &plain, false), 0);
}

}  // namespace
}  // namespace warpshmem::testing

int main(int argc, char** argv) {
  constexpr int kSkipped = 77;
  constexpr unsigned kDeadlineSeconds = 500;
  if (!std::filesystem::exists("/dev/nvidiactl")) return kSkipped;
  alarm(kDeadlineSeconds);
  ::testing::InitGoogleTest(&argc, argv);
  nvshmem_init();
  int gpus = 0;
  if (cudaGetDeviceCount(&gpus) != cudaSuccess ||
      cudaSetDevice(nvshmem_team_my_pe(NVSHMEMX_TEAM_NODE) % gpus) != cudaSuccess) {
    return 1;
  }
  const int status = RUN_ALL_TESTS();
  nvshmem_finalize();
  return status;
}
