// Every typed name of the API. The tables restate NVSHMEM's documentation and share nothing with
// the library's own, so that a name which the library lacks does not compile.
//
// A row is X(op, element, C type, prefix, stem, arguments); `a` is an `Arguments` of dispatch.h.
#pragma once

// clang-format off
#define TYPES_REDUCE_ARITHMETIC(F, X)                                                              \
  F(X, half, warpshmem_half) F(X, bfloat16, warpshmem_bfloat16) F(X, float, float)                 \
  F(X, double, double) F(X, char, char) F(X, schar, signed char) F(X, short, short) F(X, int, int) \
  F(X, long, long) F(X, longlong, long long)
#define TYPES_REDUCE_BITWISE(F, X)                                                                 \
  F(X, uchar, unsigned char) F(X, ushort, unsigned short) F(X, uint, unsigned)                     \
  F(X, ulong, unsigned long) F(X, ulonglong, unsigned long long) F(X, int8, int8_t)                \
  F(X, int16, int16_t) F(X, int32, int32_t) F(X, int64, int64_t) F(X, uint8, uint8_t)              \
  F(X, uint16, uint16_t) F(X, uint32, uint32_t) F(X, uint64, uint64_t) F(X, size, size_t)
#define TYPES_REDUCE(F, X) TYPES_REDUCE_ARITHMETIC(F, X) TYPES_REDUCE_BITWISE(F, X)
#define TYPES_RMA(F, X) TYPES_REDUCE(F, X) F(X, ptrdiff, ptrdiff_t)

#define TYPES_ATOMIC_BITWISE(F, X)                                                                 \
  F(X, uint, unsigned) F(X, ulong, unsigned long) F(X, ulonglong, unsigned long long)              \
  F(X, int32, int32_t) F(X, int64, int64_t) F(X, uint32, uint32_t) F(X, uint64, uint64_t)
#define TYPES_ATOMIC(F, X)                                                                         \
  TYPES_ATOMIC_BITWISE(F, X) F(X, int, int) F(X, long, long) F(X, longlong, long long)             \
  F(X, size, size_t) F(X, ptrdiff, ptrdiff_t)
#define TYPES_ATOMIC_EXTENDED(F, X) TYPES_ATOMIC(F, X) F(X, float, float) F(X, double, double)
#define TYPES_ATOMIC_REAL(F, X) F(X, half, warpshmem_half) F(X, float, float) F(X, double, double)
#define TYPES_WAIT(F, X) TYPES_ATOMIC(F, X) F(X, short, short) F(X, ushort, unsigned short)

#define ARGS_COPY (a.dst(), a.src(), call.count, call.pe)
#define ARGS_STRIDED (a.dst(), a.src(), call.dst_stride, call.src_stride, call.count, call.pe)
#define ARGS_SIGNALLED (a.dst(), a.src(), call.count, call.signal, call.value, call.how, call.pe)
#define ARGS_UPDATE (a.dst(), a.value(), call.pe)
#define ARGS_TEAM (call.team, a.dst(), a.src(), call.count)
#define ARGS_ROOTED (call.team, a.dst(), a.src(), call.count, call.pe)
#define ARGS_SET(operand) (a.dst(), call.count, call.status, call.how, a.operand())
#define ARGS_SOME(operand) (a.dst(), call.count, call.indices, call.status, call.how, a.operand())

#define TYPED(X, op, name, T, arguments) X(op, name##_, T, nvshmem, name##_##op, arguments)
#define UNTYPED(X, op, prefix, arguments) X(op, none, void, prefix, op, arguments)

#define ROWS_RMA(X, name, T)                                                                       \
  TYPED(X, put, name, T, ARGS_COPY) TYPED(X, put_nbi, name, T, ARGS_COPY)                          \
  TYPED(X, get, name, T, ARGS_COPY) TYPED(X, get_nbi, name, T, ARGS_COPY)                          \
  TYPED(X, iput, name, T, ARGS_STRIDED) TYPED(X, iget, name, T, ARGS_STRIDED)                      \
  TYPED(X, put_signal, name, T, ARGS_SIGNALLED) TYPED(X, put_signal_nbi, name, T, ARGS_SIGNALLED)  \
  TYPED(X, broadcast, name, T, ARGS_ROOTED) TYPED(X, fcollect, name, T, ARGS_TEAM)                 \
  TYPED(X, alltoall, name, T, ARGS_TEAM)
#define ROWS_CONTIGUOUS(X, element, n)                                                             \
  X(put, element, void, nvshmem, put##n, ARGS_COPY)                                                \
  X(put_nbi, element, void, nvshmem, put##n##_nbi, ARGS_COPY)                                      \
  X(get, element, void, nvshmem, get##n, ARGS_COPY)                                                \
  X(get_nbi, element, void, nvshmem, get##n##_nbi, ARGS_COPY)                                      \
  X(put_signal, element, void, nvshmem, put##n##_signal, ARGS_SIGNALLED)                           \
  X(put_signal_nbi, element, void, nvshmem, put##n##_signal_nbi, ARGS_SIGNALLED)
#define ROWS_SIZED(X, n)                                                                           \
  ROWS_CONTIGUOUS(X, bits##n, n) X(iput, bits##n, void, nvshmem, iput##n, ARGS_STRIDED)            \
  X(iget, bits##n, void, nvshmem, iget##n, ARGS_STRIDED)
#define ROWS_REDUCE_BITWISE(X, name, T)                                                            \
  TYPED(X, and_reduce, name, T, ARGS_TEAM) TYPED(X, and_reducescatter, name, T, ARGS_TEAM)         \
  TYPED(X, or_reduce, name, T, ARGS_TEAM) TYPED(X, or_reducescatter, name, T, ARGS_TEAM)           \
  TYPED(X, xor_reduce, name, T, ARGS_TEAM) TYPED(X, xor_reducescatter, name, T, ARGS_TEAM)
#define ROWS_REDUCE(X, name, T)                                                                    \
  TYPED(X, min_reduce, name, T, ARGS_TEAM) TYPED(X, min_reducescatter, name, T, ARGS_TEAM)         \
  TYPED(X, max_reduce, name, T, ARGS_TEAM) TYPED(X, max_reducescatter, name, T, ARGS_TEAM)         \
  TYPED(X, sum_reduce, name, T, ARGS_TEAM) TYPED(X, sum_reducescatter, name, T, ARGS_TEAM)         \
  TYPED(X, prod_reduce, name, T, ARGS_TEAM) TYPED(X, prod_reducescatter, name, T, ARGS_TEAM)

/// The names with host, thread, stream, warp and block scope.
#define NAMES_UP_TO_GROUP(X)                                                                       \
  TYPES_RMA(ROWS_RMA, X) ROWS_CONTIGUOUS(X, mem, mem)                                              \
  ROWS_SIZED(X, 8) ROWS_SIZED(X, 16) ROWS_SIZED(X, 32) ROWS_SIZED(X, 64) ROWS_SIZED(X, 128)        \
  X(broadcast, mem, void, nvshmem, broadcastmem, ARGS_ROOTED)                                      \
  X(fcollect, mem, void, nvshmem, fcollectmem, ARGS_TEAM)                                          \
  X(alltoall, mem, void, nvshmem, alltoallmem, ARGS_TEAM)                                          \
  TYPES_REDUCE_BITWISE(ROWS_REDUCE_BITWISE, X) TYPES_REDUCE(ROWS_REDUCE, X)                        \
  UNTYPED(X, barrier_all, nvshmem, ()) UNTYPED(X, barrier, nvshmem, (call.team))                   \
  UNTYPED(X, sync_all, nvshmem, ()) UNTYPED(X, team_sync, nvshmem, (call.team))                    \
  UNTYPED(X, flush, nvshmemx, ())

#define ROWS_SCALAR(X, name, T)                                                                    \
  TYPED(X, p, name, T, ARGS_UPDATE) TYPED(X, g, name, T, (a.src(), call.pe))
#define ROWS_WAIT_ALL(X, name, T)                                                                  \
  TYPED(X, wait_until, name, T, (a.dst(), call.how, a.value()))                                    \
  TYPED(X, wait_until_all, name, T, ARGS_SET(value))                                               \
  TYPED(X, wait_until_all_vector, name, T, ARGS_SET(values))

/// The names with host, thread and stream scope.
#define NAMES_UP_TO_STREAM(X)                                                                      \
  TYPES_RMA(ROWS_SCALAR, X) TYPES_WAIT(ROWS_WAIT_ALL, X) UNTYPED(X, quiet, nvshmem, ())            \
  UNTYPED(X, signal_op, nvshmemx, (call.signal, call.value, call.how, call.pe))                    \
  UNTYPED(X, signal_wait_until, nvshmem, (call.signal, call.how, call.value))

#define ROWS_ATOMIC(X, name, T)                                                                    \
  TYPED(X, atomic_inc, name, T, (a.dst(), call.pe))                                                \
  TYPED(X, atomic_fetch_inc, name, T, (a.dst(), call.pe))                                          \
  TYPED(X, atomic_add, name, T, ARGS_UPDATE) TYPED(X, atomic_fetch_add, name, T, ARGS_UPDATE)      \
  TYPED(X, atomic_compare_swap, name, T, (a.dst(), a.condition(), a.value(), call.pe))
#define ROWS_ATOMIC_EXTENDED(X, name, T)                                                           \
  TYPED(X, atomic_fetch, name, T, (a.dst(), call.pe))                                              \
  TYPED(X, atomic_set, name, T, ARGS_UPDATE) TYPED(X, atomic_swap, name, T, ARGS_UPDATE)
#define ROWS_ATOMIC_BITWISE(X, name, T)                                                            \
  TYPED(X, atomic_and, name, T, ARGS_UPDATE) TYPED(X, atomic_fetch_and, name, T, ARGS_UPDATE)      \
  TYPED(X, atomic_or, name, T, ARGS_UPDATE) TYPED(X, atomic_fetch_or, name, T, ARGS_UPDATE)        \
  TYPED(X, atomic_xor, name, T, ARGS_UPDATE) TYPED(X, atomic_fetch_xor, name, T, ARGS_UPDATE)
#define ROWS_ATOMIC_REAL(X, name, T)                                                               \
  X(atomic_add, name##_, T, nvshmemx, name##_atomic_add, ARGS_UPDATE)                              \
  X(atomic_fetch_add, name##_, T, nvshmemx, name##_atomic_fetch_add, ARGS_UPDATE)
#define ROWS_WAIT(X, name, T)                                                                      \
  TYPED(X, wait_until_any, name, T, ARGS_SET(value))                                               \
  TYPED(X, wait_until_any_vector, name, T, ARGS_SET(values))                                       \
  TYPED(X, wait_until_some, name, T, ARGS_SOME(value))                                             \
  TYPED(X, wait_until_some_vector, name, T, ARGS_SOME(values))                                     \
  TYPED(X, test, name, T, (a.dst(), call.how, a.value()))                                          \
  TYPED(X, test_all, name, T, ARGS_SET(value))                                                     \
  TYPED(X, test_all_vector, name, T, ARGS_SET(values))                                             \
  TYPED(X, test_any, name, T, ARGS_SET(value))                                                     \
  TYPED(X, test_any_vector, name, T, ARGS_SET(values))                                             \
  TYPED(X, test_some, name, T, ARGS_SOME(value))                                                   \
  TYPED(X, test_some_vector, name, T, ARGS_SOME(values))

/// The names with only host and thread scope.
#define NAMES_UP_TO_THREAD(X)                                                                      \
  TYPES_ATOMIC(ROWS_ATOMIC, X) TYPES_ATOMIC_EXTENDED(ROWS_ATOMIC_EXTENDED, X)                      \
  TYPES_ATOMIC_BITWISE(ROWS_ATOMIC_BITWISE, X) TYPES_ATOMIC_REAL(ROWS_ATOMIC_REAL, X)              \
  TYPES_WAIT(ROWS_WAIT, X) UNTYPED(X, fence, nvshmem, ())                                          \
  UNTYPED(X, signal_fetch, nvshmem, (call.signal))

#define ARGS_CHANNEL(...) (__VA_ARGS__, call.pe, call.channel)
#define ON_CHANNEL(X, op, element, T, stem, ...)                                                   \
  X(op, element, T, nvshmemx, qp_##stem, ARGS_CHANNEL(__VA_ARGS__))
#define ROWS_CHANNEL_COPIES(X, element, T, put_, get_)                                             \
  ON_CHANNEL(X, put, element, T, put_, a.dst(), a.src(), call.count)                               \
  ON_CHANNEL(X, put_nbi, element, T, put_##_nbi, a.dst(), a.src(), call.count)                     \
  ON_CHANNEL(X, get, element, T, get_, a.dst(), a.src(), call.count)                               \
  ON_CHANNEL(X, get_nbi, element, T, get_##_nbi, a.dst(), a.src(), call.count)                     \
  ON_CHANNEL(X, put_signal, element, T, put_##_signal, a.dst(), a.src(), call.count, call.signal,  \
             call.value, call.how)                                                                 \
  ON_CHANNEL(X, put_signal_nbi, element, T, put_##_signal_nbi, a.dst(), a.src(), call.count,       \
             call.signal, call.value, call.how)
#define ROWS_CHANNEL_RMA(X, name, T) ROWS_CHANNEL_COPIES(X, name##_, T, name##_put, name##_get)
#define ROWS_CHANNEL_SCALAR(X, name, T)                                                            \
  ON_CHANNEL(X, p, name##_, T, name##_p, a.dst(), a.value())                                       \
  ON_CHANNEL(X, g, name##_, T, name##_g, a.src())
#define ROWS_CHANNEL_ADD(X, name, T)                                                               \
  X(atomic_add, name##_, T, warpshmem, qp_##name##_atomic_add, ARGS_CHANNEL(a.dst(), a.value()))

/// The names that take a channel: those with warp and block scope too, and the others.
#define CHANNEL_NAMES_UP_TO_GROUP(X)                                                               \
  TYPES_RMA(ROWS_CHANNEL_RMA, X) ROWS_CHANNEL_COPIES(X, mem, void, putmem, getmem)                 \
  X(quiet, none, void, nvshmemx, qp_quiet, (call.pe, &call.channel, 1))                            \
  X(fence, none, void, nvshmemx, qp_fence, (call.pe, &call.channel, 1))
#define CHANNEL_NAMES_UP_TO_THREAD(X)                                                              \
  TYPES_RMA(ROWS_CHANNEL_SCALAR, X) TYPES_ATOMIC(ROWS_CHANNEL_ADD, X)                              \
  ON_CHANNEL(X, signal_op, none, void, signal_op, call.signal, call.value, call.how)
#define ARGS_DEFERRED (call.dst, call.src, call.count, call.pe, call.channel)

#define ALL_NAMES(X) NAMES_UP_TO_GROUP(X) NAMES_UP_TO_STREAM(X) NAMES_UP_TO_THREAD(X)
// clang-format on
