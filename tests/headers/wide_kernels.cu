// Kernels as people write them, with no launch bounds: one kind of call in a loop, and a quiet.
// Each must fit in the 64 registers that a block of 1024 threads leaves it. A macro
// chooses the family, since nvcc takes long over them all.
#include <nvshmem.h>
#include <nvshmemx.h>
#include <warpshmem.h>

/// The call alone.
#define ONCE(name, Type, ...)                                                                \
  extern "C" __global__ void name##_once(Type* to, Type* from, size_t count, uint64_t* flag, \
                                         int pe, int op) {                                   \
    [[maybe_unused]] const int round = op;                                                   \
    __VA_ARGS__;                                                                             \
    nvshmem_quiet();                                                                         \
  }

/// A round trip: the same call again and again, each time completed by one thread.
#define REPEATED(name, Type, ...)                                                                \
  extern "C" __global__ void name##_repeated(Type* to, Type* from, size_t count, uint64_t* flag, \
                                             int pe, int op, int rounds) {                       \
    for (int round = 0; round < rounds; ++round) {                                               \
      __VA_ARGS__;                                                                               \
      __syncthreads();                                                                           \
      if (threadIdx.x == 0) nvshmem_quiet();                                                     \
      __syncthreads();                                                                           \
    }                                                                                            \
  }

/// A bandwidth test: each of `groups` callers has its share, and the grid syncs after each round.
#define SHARED(name, Type, group, groups, ...)                                         \
  extern "C" __global__ void name##_shared(Type* all_to, Type* all_from, size_t total, \
                                           uint64_t* flag, int op, int rounds,         \
                                           volatile unsigned* arrivals) {              \
    [[maybe_unused]] const int pe = (nvshmem_my_pe() + 1) % nvshmem_n_pes();           \
    const size_t count = total / (groups);                                             \
    [[maybe_unused]] Type* const to = all_to + (group) * count;                        \
    [[maybe_unused]] Type* const from = all_from + (group) * count;                    \
    for (int round = 1; round <= rounds; ++round) {                                    \
      __VA_ARGS__;                                                                     \
      __syncthreads();                                                                 \
      if (threadIdx.x == 0) {                                                          \
        __threadfence();                                                               \
        const unsigned before = atomicAdd(const_cast<unsigned*>(arrivals), 1);         \
        if (before == round * gridDim.x - 1) arrivals[1] = round;                      \
        while (arrivals[1] != round) {                                                 \
        }                                                                              \
      }                                                                                \
      __syncthreads();                                                                 \
    }                                                                                  \
    if (threadIdx.x == 0) nvshmem_quiet();                                             \
  }

#define KERNELS(name, Type, group, groups, ...) \
  ONCE(name, Type, __VA_ARGS__)                 \
  REPEATED(name, Type, __VA_ARGS__)             \
  SHARED(name, Type, group, groups, __VA_ARGS__)

#define THREAD_INDEX (blockIdx.x * blockDim.x + threadIdx.x)
#define BY_THREAD(name, Type, ...) \
  KERNELS(thread_##name, Type, THREAD_INDEX, gridDim.x* blockDim.x, __VA_ARGS__)
#define BY_EACH_GROUP(name, Type, call, ...)                                 \
  BY_THREAD(name, Type, nvshmem_##call(__VA_ARGS__))                         \
  KERNELS(warp_##name, Type, THREAD_INDEX / 32, gridDim.x * blockDim.x / 32, \
          nvshmemx_##call##_warp(__VA_ARGS__))                               \
  KERNELS(block_##name, Type, blockIdx.x, gridDim.x, nvshmemx_##call##_block(__VA_ARGS__))

#if defined(COPIES)
BY_EACH_GROUP(put, double, double_put_nbi, to, from, count, pe)
BY_EACH_GROUP(get, int, int_get_nbi, to, from, count, pe)
#elif defined(BLOCKING_COPIES)
BY_EACH_GROUP(putmem, char, putmem, to, from, count, pe)
BY_EACH_GROUP(getmem, char, getmem, to, from, count, pe)
#elif defined(SIGNALS_AND_STRIDES)
BY_EACH_GROUP(put_signal, char, putmem_signal_nbi, to, from, count, flag, round, NVSHMEM_SIGNAL_SET,
              pe)
BY_EACH_GROUP(iput, float, float_iput, to, from, op, 2, count, pe)
BY_EACH_GROUP(iget, double, double_iget, to, from, 2, op, count, pe)
#elif defined(WORDS)
BY_THREAD(p, double, nvshmem_double_p(to, from[count], pe))
BY_THREAD(g, double, to[count] = nvshmem_double_g(from, pe))
BY_THREAD(swap, long, to[count] = nvshmem_long_atomic_compare_swap(from, round, op, pe))
BY_THREAD(add, float, to[count] = nvshmemx_float_atomic_fetch_add(from, round, pe))
BY_THREAD(signal, uint64_t, nvshmemx_signal_op(to, from[count], op, pe))
BY_THREAD(barrier, char, nvshmem_barrier(pe))
KERNELS(block_barrier, char, 0, 1, nvshmemx_barrier_all_block())
KERNELS(warp_channel, char, THREAD_INDEX / 32, gridDim.x* blockDim.x / 32,
        warpshmem_qp_putmem_deferred_warp(to, from, count, pe, op))
BY_THREAD(wait, long, to[pe] = nvshmem_long_wait_until_any(from, count, nullptr, op, round))
#elif defined(MOVES)
BY_EACH_GROUP(broadcast, int, int_broadcast, op, to, from, count, pe)
BY_EACH_GROUP(fcollect, char, fcollectmem, pe, to, from, count)
BY_EACH_GROUP(alltoall, float, float_alltoall, pe, to, from, count)
#elif defined(REDUCTIONS)
BY_EACH_GROUP(sum, float, float_sum_reduce, pe, to, from, count)
BY_EACH_GROUP(max, __half, half_max_reduce, pe, to, from, count)
BY_EACH_GROUP(reducescatter, double, double_sum_reducescatter, pe, to, from, count)
#endif
