// Kernels with no launch bounds, each of which must fit in the 64 registers that a block of 1024
// threads leaves it. EVERY_CALL, from 1 to 4, adds the other calls of one scope. NVRTC compiles
// this too.
#define NVSHMEMX_ENABLE_TRANSPORT_POLICY
#include <nvshmemx.h>

using Pair = nvshmemx::shape<int64_t, int64_t>;
template <class T>
using Matrix = nvshmemx::Tensor<T, nvshmemx::Layout<Pair, Pair>>;

[[maybe_unused]] constexpr auto kPeer = nvshmemx::PEER_PUSH_NBI;
[[maybe_unused]] constexpr auto kRemote = nvshmemx::REMOTE_PUSH_NBI;
[[maybe_unused]] constexpr auto kPush = nvshmemx::NVLS_ONE_SHOT_PUSH_NBI;
[[maybe_unused]] constexpr auto kPull = nvshmemx::NVLS_ONE_SHOT_PULL_NBI;
[[maybe_unused]] constexpr auto kTwoShot = nvshmemx::NVLS_TWO_SHOT_PUSH_NBI;

/// Each block takes a band of rows in each of several rounds, and nothing is known of the layout.
#define TILE_KERNEL(name, T, call, algorithm, completion, ...)                                    \
  extern "C" __global__ void name(Matrix<T> whole_to, Matrix<T> whole_from, Pair bound, int peer, \
                                  int rounds) {                                                   \
    for (int round = 0; round < rounds; ++round) {                                                \
      const int64_t row = (round * gridDim.x + blockIdx.x) * cuda::std::get<0>(whole_to.shape()); \
      const Pair start = {row, 0};                                                                \
      const nvshmemx::Tensor to(whole_to.data() + row * cuda::std::get<0>(whole_to.stride()),     \
                                whole_to.layout());                                               \
      const nvshmemx::Tensor from(                                                                \
          whole_from.data() + row * cuda::std::get<0>(whole_from.stride()), whole_from.layout()); \
      nvshmemx::call<Matrix<T>, Matrix<T>, Pair, algorithm>(__VA_ARGS__, 0);                      \
    }                                                                                             \
    completion;                                                                                   \
  }
#define TRANSFER(name, T, call, algorithm) \
  TILE_KERNEL(name, T, call, algorithm, nvshmem_quiet(), from, to, start, bound, peer)
#define COLLECTIVE(name, T, call, suffix, algorithm, ...)                                        \
  TILE_KERNEL(name, T, call##suffix, algorithm,                                                  \
              nvshmemx::tile_collective_wait##suffix<algorithm>(peer, 0), peer, from, to, start, \
              __VA_ARGS__)

TRANSFER(block_put, float, tile_put_block, kRemote)
COLLECTIVE(block_sum, __nv_bfloat16, tile_sum_reduce, _block, kPull, bound)

#ifdef EVERY_CALL
/// What the compiler knows of a layout lets it work out more ahead.
#define KNOWN_LAYOUT(name, call, Extent, ...)                                                     \
  extern "C" __global__ void name(float* to, float* from, Extent rows, Extent columns,            \
                                  int rounds) {                                                   \
    const auto layout = nvshmemx::make_layout(nvshmemx::make_shape(__VA_ARGS__),                  \
                                              nvshmemx::make_stride(2 * columns, ConstInt<1>{})); \
    const nvshmemx::Tensor source(from + blockIdx.x * rows * 2 * columns, layout);                \
    const nvshmemx::Tensor destination(to + blockIdx.x * rows * 2 * columns, layout);             \
    const int next = (nvshmem_my_pe() + 1) % nvshmem_n_pes();                                     \
    for (int round = 0; round < rounds; ++round) {                                                \
      nvshmemx::call<decltype(source), decltype(source), nvshmemx::shape<>, kRemote>(             \
          source, destination, {}, {}, next, 0);                                                  \
    }                                                                                             \
    nvshmemx_quiet_block();                                                                       \
  }
#if EVERY_CALL == 1
KNOWN_LAYOUT(put_of_int_extents, tile_put_block, int, rows, columns)
KNOWN_LAYOUT(get_of_int_extents, tile_get_block, int, rows, columns)
KNOWN_LAYOUT(get_of_constant_extents, tile_get_block, size_t, ConstInt<128>{}, ConstInt<200>{})
#endif

#define OF_SCOPE(scope, suffix)                                                        \
  TRANSFER(scope##_peer_put, __half, tile_put##suffix, kPeer)                          \
  TRANSFER(scope##_get, float, tile_get##suffix, kRemote)                              \
  TRANSFER(scope##_peer_get, float, tile_get##suffix, kPeer)                           \
  COLLECTIVE(scope##_allgather, float, tile_allgather, suffix, kPush, bound)           \
  COLLECTIVE(scope##_broadcast, __half, tile_broadcast, suffix, kPush, bound)          \
  COLLECTIVE(scope##_two_shot, float, tile_sum_reduce, suffix, kTwoShot, bound, round) \
  COLLECTIVE(scope##_rooted, __half, tile_max_rooted_reduce, suffix, kPull, bound, round)
#if EVERY_CALL == 1
OF_SCOPE(block, _block)
#elif EVERY_CALL == 2
OF_SCOPE(warpgroup, _warpgroup)
#elif EVERY_CALL == 3
OF_SCOPE(warp, _warp)
#else
OF_SCOPE(thread, )
#endif
#endif
