// The tile calls, which only device code can make. Each has a form for a thread, a warp, a warp
// group and a block, and gives 0 or an NVSHMEMX_ERROR_* code.
#pragma once

#include "../nvshmem.h"
#include "nvshmem_tensor.hpp"

#if defined(__CUDACC__) && !defined(NVSHMEM_HOSTLIB_ONLY) && \
    !defined(NVSHMEM_DEVICE_DECLARATIONS_ONLY)

// The host pass of a compilation only needs the signatures.
#ifdef __CUDA_ARCH__
WARPSHMEM_BEGIN_INLINED
#include "../warpshmem/api/tensor_arguments.h"
#include "../warpshmem/api/tile_caller.h"
WARPSHMEM_END_INLINED
#define WARPSHMEM_TILE_BODY(Group, name, ...) \
  const WARPSHMEM_CALLER(Group, name);        \
  return warpshmem::TileCaller<decltype(caller)>(caller).__VA_ARGS__;
#else
#define WARPSHMEM_TILE_BODY(...) return NVSHMEMX_SUCCESS;
#endif

// clang-format off
#define WARPSHMEM_TILE_CALL(Group, name, Algorithm, takes, parameters, ...)                        \
  template <class Source, class Destination, class Coordinates, Algorithm Algo>                    \
  __device__ __forceinline__ int name parameters {                                                 \
    static_assert(takes, #name " does not take this algorithm");                                   \
    WARPSHMEM_TILE_BODY(Group, name, __VA_ARGS__)                                                  \
  }

#define WARPSHMEM_TILES Source src, Destination dst, Coordinates start, Coordinates bound
#define WARPSHMEM_TILE_ARGUMENTS warpshmem::tile_arguments(src, dst, start, bound, flag)

// Under PEER, programs count on loads and stores, which are over when the call returns.
#define WARPSHMEM_TILE_TRANSFER(Group, name, verb)                                                 \
  WARPSHMEM_TILE_CALL(Group, name, tile_algo_t, Algo == PEER_PUSH_NBI || Algo == REMOTE_PUSH_NBI,  \
    (WARPSHMEM_TILES, int pe, uint64_t flag),                                                      \
    verb(WARPSHMEM_TILE_ARGUMENTS, pe,                                                             \
         Algo == PEER_PUSH_NBI ? warpshmem::Completion::blocking : warpshmem::Completion::at_quiet))

#define WARPSHMEM_TILE_PUSH(Group, name, gathers)                                                  \
  WARPSHMEM_TILE_CALL(Group, name, tile_coll_algo_t, Algo == NVLS_ONE_SHOT_PUSH_NBI,               \
    (nvshmem_team_t team, WARPSHMEM_TILES, uint64_t flag),                                         \
    push(team, WARPSHMEM_TILE_ARGUMENTS, gathers))

#define WARPSHMEM_TILE_REDUCE(Group, name, op, takes, pull, root, ...)                             \
  WARPSHMEM_TILE_CALL(Group, name, tile_coll_algo_t, takes,                                        \
    (nvshmem_team_t team, WARPSHMEM_TILES, __VA_ARGS__),                                           \
    template reduce<typename warpshmem::ElementIn<Source>::Reducer>(                               \
        team, WARPSHMEM_TILE_ARGUMENTS,                                                            \
        {warpshmem::ReduceOp::op, warpshmem::ElementIn<Source>::type},                             \
        Algo == NVLS_ONE_SHOT_PULL_NBI ? warpshmem::TileDelivery::pull                             \
                                       : warpshmem::TileDelivery::root_pushes, root))

#define WARPSHMEM_TILE_REDUCTIONS(Group, stem, suffix, op)                                         \
  WARPSHMEM_TILE_REDUCE(Group, stem##_reduce##suffix, op,                                          \
    Algo == NVLS_ONE_SHOT_PULL_NBI || Algo == NVLS_TWO_SHOT_PUSH_NBI, each_pulls, root,            \
    int root, uint64_t flag)                                                                       \
  WARPSHMEM_TILE_REDUCE(Group, stem##_reduce##suffix, op,                                          \
    Algo == NVLS_ONE_SHOT_PULL_NBI || Algo == NVLS_TWO_SHOT_PUSH_NBI, each_pulls, -1,              \
    uint64_t flag)                                                                                 \
  WARPSHMEM_TILE_REDUCE(Group, stem##_rooted_reduce##suffix, op,                                   \
    Algo == NVLS_ONE_SHOT_PULL_NBI, root_pulls, root, int root, uint64_t flag)

#define WARPSHMEM_TILE_CALLS(Group, suffix)                                                        \
  WARPSHMEM_TILE_TRANSFER(Group, tile_put##suffix, put)                                            \
  WARPSHMEM_TILE_TRANSFER(Group, tile_get##suffix, get)                                            \
  WARPSHMEM_TILE_PUSH(Group, tile_allgather##suffix, true)                                         \
  WARPSHMEM_TILE_PUSH(Group, tile_broadcast##suffix, false)                                        \
  WARPSHMEM_TILE_REDUCTIONS(Group, tile_sum, suffix, sum)                                          \
  WARPSHMEM_TILE_REDUCTIONS(Group, tile_min, suffix, least)                                        \
  WARPSHMEM_TILE_REDUCTIONS(Group, tile_max, suffix, greatest)                                     \
  template <tile_coll_algo_t Algo>                                                                 \
  __device__ __forceinline__ int tile_collective_wait##suffix(nvshmem_team_t team, uint64_t flag) {\
    static_assert(Algo <= NVLS_TWO_SHOT_PUSH_NBI, "no tile collective takes this algorithm");      \
    WARPSHMEM_TILE_BODY(Group, tile_collective_wait##suffix,                                       \
                        template wait<Algo != NVLS_ONE_SHOT_PULL_NBI>(team, flag))                 \
  }

namespace nvshmemx {
WARPSHMEM_TILE_CALLS(Thread, )
WARPSHMEM_TILE_CALLS(Warp, _warp)
WARPSHMEM_TILE_CALLS(WarpGroup, _warpgroup)
WARPSHMEM_TILE_CALLS(Block, _block)
}  // namespace nvshmemx
// clang-format on

#endif
