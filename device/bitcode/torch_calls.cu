// libwarpshmem_torch_triton.bc, which is linked ahead of libnvshmem_device.bc. PyTorch's Triton
// wrappers make these calls of thread scope from every thread of a program. Here each happens once.
// The wrappers pass addresses as integers, and declare every result as int32.
#include "device/bitcode/prelude.h"

#include "device/bitcode/program.h"
#include "warpshmem/api/type_tables.h"

#define WARPSHMEM_TORCH_CALL(name, parameters, entry, callers, a, b, c, d)                       \
  extern "C" __device__ uint64_t warpshmem_triton_##entry(warpshmem::Callers,                    \
                                                          WARPSHMEM_WORD_PARAMETERS);            \
  extern "C" __device__ __attribute__((always_inline)) int name parameters {                     \
    return static_cast<int>(warpshmem_triton_##entry(warpshmem::Callers::callers, a, b, c, d, 0, \
                                                     0, 0, 0, 0, 0, 0, 0));                      \
  }

#define WARPSHMEM_BY_FIRST(name, parameters, ...) \
  WARPSHMEM_TORCH_CALL(name, parameters, name, __VA_ARGS__)
#define WARPSHMEM_BY_BLOCK(stem, parameters, ...) \
  WARPSHMEM_TORCH_CALL(nvshmem_##stem, parameters, nvshmemx_##stem##_block, all, __VA_ARGS__)

#define WARPSHMEM_TORCH_REDUCE(stem)                                                               \
  WARPSHMEM_BY_BLOCK(stem, (int team, uint64_t dest, uint64_t source, uint64_t count), team, dest, \
                     source, count)
#define WARPSHMEM_TORCH_REDUCTIONS(type, T)  \
  WARPSHMEM_TORCH_REDUCE(type##_sum_reduce)  \
  WARPSHMEM_TORCH_REDUCE(type##_prod_reduce) \
  WARPSHMEM_TORCH_REDUCE(type##_min_reduce)  \
  WARPSHMEM_TORCH_REDUCE(type##_max_reduce)

/* clang-format off */
WARPSHMEM_BY_FIRST(nvshmem_fence, (), first, 0, 0, 0, 0)
WARPSHMEM_BY_FIRST(nvshmem_quiet, (), first, 0, 0, 0, 0)
WARPSHMEM_BY_FIRST(nvshmemx_signal_op, (uint64_t word, uint64_t value, int op, int pe),
                   first, word, value, op, pe)
WARPSHMEM_BY_FIRST(nvshmem_int_wait_until, (uint64_t word, int cmp, int value),
                   first, word, cmp, value, 0)
WARPSHMEM_BY_FIRST(nvshmem_signal_wait_until, (uint64_t word, int cmp, uint64_t value),
                   first_for_all, word, cmp, value, 0)
WARPSHMEM_BY_BLOCK(barrier_all, (), 0, 0, 0, 0)
WARPSHMEM_BY_BLOCK(sync_all, (), 0, 0, 0, 0)
WARPSHMEM_REDUCE_TYPES(WARPSHMEM_TORCH_REDUCTIONS)
/* clang-format on */
