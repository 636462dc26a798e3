/* Collectives and messages for the host and for streams, with the type and the operator as
 * arguments. docs/collectives.md explains them.
 *
 * Buffers may be any memory that the PE's backend can use, at any alignment. Counts are in
 * elements, and ranks are those of the team. Each call gives 0 or an NVSHMEMX_ERROR_* code. */
#pragma once

#include "../types/types.h"

WARPSHMEM_BEGIN_C

typedef enum {
  WARPSHMEM_UINT8 = 0,
  WARPSHMEM_INT8 = 1,
  WARPSHMEM_UINT16 = 2,
  WARPSHMEM_INT16 = 3,
  WARPSHMEM_UINT32 = 4,
  WARPSHMEM_INT32 = 5,
  WARPSHMEM_UINT64 = 6,
  WARPSHMEM_INT64 = 7,
  WARPSHMEM_FLOAT16 = 8,
  WARPSHMEM_BFLOAT16 = 9,
  WARPSHMEM_FLOAT32 = 10,
  WARPSHMEM_FLOAT64 = 11,
  WARPSHMEM_FLOAT8_E4M3 = 12, /* PyTorch's float8_e4m3fn */
  WARPSHMEM_FLOAT8_E5M2 = 13,
  WARPSHMEM_BOOL = 14,
  WARPSHMEM_COMPLEX64 = 15,
  WARPSHMEM_COMPLEX128 = 16,
  WARPSHMEM_TYPE_MAX_ENUM = 0x7fffffff /* not a type: it fixes the width */
} warpshmem_type_t;

typedef enum {
  WARPSHMEM_OR = 0,
  WARPSHMEM_AND = 1,
  WARPSHMEM_XOR = 2,
  WARPSHMEM_SUM = 3,
  WARPSHMEM_PROD = 4,
  WARPSHMEM_MIN = 5,
  WARPSHMEM_MAX = 6,
  WARPSHMEM_AVG = 7,
  WARPSHMEM_OP_MAX_ENUM = 0x7fffffff /* not an operator: it fixes the width */
} warpshmem_op_t;

/** How a buffer of warpshmem_alltoallv divides among the members, in rows. An array in memory that
 * the GPU can use is read when the stream reaches the call, and any other one during the call. */
typedef struct {
  const int64_t* counts;  /* one for each member */
  const int64_t* offsets; /* likewise; NULL if the slices follow each other from row 0 */
  size_t rows;            /* that the buffer holds */
} warpshmem_slices_t;

/** One send or receive of a group. A send only reads its buffer. */
typedef struct {
  void* buffer;
  size_t count;
  warpshmem_type_t type;
  int peer;
} warpshmem_message_t;

/* clang-format off */
/* X(name, parameters): each row gives warpshmem_NAME, which returns when the result is there, and
 * warpshmem_NAME_on_stream, which takes a cudaStream_t as its last parameter. */
#define WARPSHMEM_TYPED_COLLECTIVES(X)                                                             \
  X(allreduce, nvshmem_team_t team, void* dest, const void* source, size_t count,                  \
    warpshmem_type_t type, warpshmem_op_t op)                                                      \
  /* Only the root's dest is used. */                                                              \
  X(reduce, nvshmem_team_t team, void* dest, const void* source, size_t count,                     \
    warpshmem_type_t type, warpshmem_op_t op, int root)                                            \
  /* source has `count` elements for each member. dest may be the caller's slice of it. */         \
  X(reduce_scatter, nvshmem_team_t team, void* dest, const void* source, size_t count,             \
    warpshmem_type_t type, warpshmem_op_t op)                                                      \
  /* dest has `count` elements for each member. source may be the caller's slice of it. */         \
  X(allgather, nvshmem_team_t team, void* dest, const void* source, size_t count,                  \
    warpshmem_type_t type)                                                                         \
  /* Both buffers have `count` elements for each member. */                                        \
  X(alltoall, nvshmem_team_t team, void* dest, const void* source, size_t count,                   \
    warpshmem_type_t type)                                                                         \
  /* Only the root's source is used. */                                                            \
  X(broadcast, nvshmem_team_t team, void* dest, const void* source, size_t count,                  \
    warpshmem_type_t type, int root)                                                               \
  /* Only the root's dest is used. It has `count` elements for each member. */                     \
  X(gather, nvshmem_team_t team, void* dest, const void* source, size_t count,                     \
    warpshmem_type_t type, int root)                                                               \
  /* Only the root's source is used. It has `count` elements for each member. */                   \
  X(scatter, nvshmem_team_t team, void* dest, const void* source, size_t count,                    \
    warpshmem_type_t type, int root)                                                               \
  /* A row has `row_length` elements. What one member sends to another, that must expect. */       \
  X(alltoallv, nvshmem_team_t team, void* dest, const warpshmem_slices_t* received,                \
    const void* source, const warpshmem_slices_t* sent, size_t row_length, warpshmem_type_t type)  \
  /* residual += the sum of the sources; dest = RMSNorm(residual) * weight, row by row. */         \
  X(allreduce_rmsnorm, nvshmem_team_t team, void* dest, void* residual, const void* source,        \
    const void* weight, size_t rows, size_t row_length, warpshmem_type_t type, float epsilon)      \
  /* Only the two members take part. Their messages match in the order of the calls. */            \
  X(send, nvshmem_team_t team, const void* source, size_t count, warpshmem_type_t type, int peer)  \
  X(recv, nvshmem_team_t team, void* dest, size_t count, warpshmem_type_t type, int peer)          \
  /* A group of sends and receives, which make progress together. */                               \
  X(send_recv, nvshmem_team_t team, const warpshmem_message_t* sends, size_t send_count,           \
    const warpshmem_message_t* receives, size_t receive_count)
/* clang-format on */

#define WARPSHMEM_DECLARE_TYPED_COLLECTIVE(name, ...) \
  WARPSHMEM_EXPORT int warpshmem_##name(__VA_ARGS__); \
  WARPSHMEM_EXPORT int warpshmem_##name##_on_stream(__VA_ARGS__, cudaStream_t stream);
WARPSHMEM_TYPED_COLLECTIVES(WARPSHMEM_DECLARE_TYPED_COLLECTIVE)
#undef WARPSHMEM_DECLARE_TYPED_COLLECTIVE

WARPSHMEM_END_C
