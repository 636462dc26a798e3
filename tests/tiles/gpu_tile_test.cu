// The public tile calls on a GPU, in every scope, against the serial code of the scenarios.
#include <cpp_api/nvshmemx_tile_api.hpp>

#include "tests/tiles/gpu_support.cuh"
#include "tests/tiles/scenario.h"

namespace warpshmem::testing {
namespace {

using Pair = nvshmemx::shape<int64_t, int64_t>;

#define TILE_SCOPE(Name, suffix)                                                                   \
  struct Name {                                                                                    \
    template <class M>                                                                             \
    static __device__ int call(const TileCall& call, M to, M from, Pair start, Pair bound) {       \
      using namespace nvshmemx;                                                                    \
      constexpr nvshmem_team_t team = NVSHMEM_TEAM_WORLD;                                          \
      const int peer = call.peer;                                                                  \
      switch (call.op) {                                                                           \
        case TileOp::put:                                                                          \
          return tile_put##suffix<M, M, Pair, REMOTE_PUSH_NBI>(from, to, start, bound, peer, 0);   \
        case TileOp::peer_put:                                                                     \
          return tile_put##suffix<M, M, Pair, PEER_PUSH_NBI>(from, to, start, bound, peer, 0);     \
        case TileOp::get:                                                                          \
          return tile_get##suffix<M, M, Pair, REMOTE_PULL_NBI>(from, to, start, bound, peer, 0);   \
        case TileOp::peer_get:                                                                     \
          return tile_get##suffix<M, M, Pair, PEER_PULL_NBI>(from, to, start, bound, peer, 0);     \
        case TileOp::allgather:                                                                    \
          return tile_allgather##suffix<M, M, Pair, kPush>(team, from, to, start, bound, 0);       \
        case TileOp::broadcast:                                                                    \
          return tile_broadcast##suffix<M, M, Pair, kPush>(team, from, to, start, bound, 0);       \
        case TileOp::allreduce:                                                                    \
          return tile_sum_reduce##suffix<M, M, Pair, kPull>(team, from, to, start, bound, 0);      \
        case TileOp::rooted:                                                                       \
          return tile_min_rooted_reduce##suffix<M, M, Pair, kPull>(team, from, to, start, bound,   \
                                                                   peer, 0);                       \
        default:                                                                                   \
          return tile_max_reduce##suffix<M, M, Pair, kTwoShot>(team, from, to, start, bound, peer, \
                                                               0);                                 \
      }                                                                                            \
    }                                                                                              \
    static __device__ int wait() {                                                                 \
      return nvshmemx::tile_collective_wait##suffix<kPush>(NVSHMEM_TEAM_WORLD, 0);                 \
    }                                                                                              \
  };

constexpr auto kPush = nvshmemx::NVLS_ONE_SHOT_PUSH_NBI;
constexpr auto kPull = nvshmemx::NVLS_ONE_SHOT_PULL_NBI;
constexpr auto kTwoShot = nvshmemx::NVLS_TWO_SHOT_PUSH_NBI;

TILE_SCOPE(ByThread, )
TILE_SCOPE(ByWarp, _warp)
TILE_SCOPE(ByWarpGroup, _warpgroup)
TILE_SCOPE(ByBlock, _block)

template <class Scope, class T>
__global__ void __launch_bounds__(1024)
    make_call(TileCall call, char* to, char* from, int* failures) {
  const TileDimension &a = call.first, &b = call.second;
  const nvshmemx::Tensor source(reinterpret_cast<T*>(from),
                                nvshmemx::make_layout(Pair{a.source_extent, b.source_extent},
                                                      Pair{a.source_stride, b.source_stride}));
  const nvshmemx::Tensor destination(
      reinterpret_cast<T*>(to),
      nvshmemx::make_layout(Pair{a.destination_extent, b.destination_extent},
                            Pair{a.destination_stride, b.destination_stride}));
  const Pair bound = {1 << 20, 1 << 20};
  const Pair start = {(1 << 20) - smaller<int64_t>(a.room, 1 << 20),
                      (1 << 20) - smaller<int64_t>(b.room, 1 << 20)};
  if (call.is_made) REQUIRE(Scope::call(call, destination, source, start, bound) == 0);
  if (call.op == TileOp::put || call.op == TileOp::get) nvshmemx_quiet_block();
  if (call.op == TileOp::allgather || call.op == TileOp::broadcast || call.op == TileOp::two_shot) {
    REQUIRE(Scope::wait() == 0);
  }
  REQUIRE(nvshmemx::tile_collective_wait<kPull>(NVSHMEM_TEAM_WORLD, 0) == 0);
}

/// A kernel has one type, and one operator for each kind of reduction.
template <class Scope, class T>
void play(ElementType type, std::initializer_list<unsigned> sizes) {
  const SymmetricBuffer<char> symmetric(TileScenario::kMostBytes);
  const SymmetricBuffer<int> failures(1);
  char* ordinary = nullptr;
  ASSERT_EQ(cudaMalloc(&ordinary, TileScenario::kMostBytes), cudaSuccess);
  const int me = nvshmem_my_pe();
  for (unsigned seed = 0; seed < 16 * kTileOps; ++seed) {
    const auto op = static_cast<TileOp>(seed % kTileOps);
    const ReduceOp reducing = op == TileOp::allreduce ? ReduceOp::sum
                              : op == TileOp::rooted  ? ReduceOp::least
                                                      : ReduceOp::greatest;
    const TileScenario scenario(seed, nvshmem_n_pes(), op, seed < 2 * kTileOps,
                                Reduction{reducing, type});
    const size_t bytes = scenario.part_bytes();
    const TileCall& call = scenario.call(me);
    const auto at = [&](size_t place) {
      return place < bytes ? symmetric.get() + place : ordinary + (place - bytes);
    };
    Image image = scenario.before(me);
    copy_bytes(symmetric.get(), image.data(), bytes);
    copy_bytes(ordinary, image.data() + bytes, bytes);
    if (op < TileOp::allreduce) nvshmem_barrier_all();
    make_call<Scope, T><<<1, sizes.begin()[seed / kTileOps % sizes.size()]>>>(
        call, at(call.to), at(call.from), failures.get());
    expect_kernel_passed(failures);
    if (op <= TileOp::peer_get) nvshmem_barrier_all();
    copy_bytes(image.data(), symmetric.get(), bytes);
    copy_bytes(image.data() + bytes, ordinary, bytes);
    EXPECT_EQ(scenario.fault_in(me, image.data(), image.data() + bytes), "");
  }
  EXPECT_EQ(cudaFree(ordinary), cudaSuccess);
}

TEST(GpuTiles, ByAThread) { play<ByThread, float>(ElementType::f32, {1}); }
TEST(GpuTiles, ByAWarp) { play<ByWarp, __half>(ElementType::f16, {32}); }
TEST(GpuTiles, ByAWarpGroup) { play<ByWarpGroup, __nv_bfloat16>(ElementType::bf16, {128}); }
TEST(GpuTiles, ByABlock) { play<ByBlock, float>(ElementType::f32, {1024, 256, 100, 7}); }

}  // namespace
}  // namespace warpshmem::testing
