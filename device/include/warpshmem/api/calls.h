/* Every call that device code can make, also in host and stream scope: one table, from which come
 * the declarations, the inline device definitions and the library's entry points.
 *
 * Before it expands WARPSHMEM_ALL_CALLS, a user of the table defines
 *   WARPSHMEM_THREAD_SCOPE(result, name, (parameters), expression)   host, and one GPU thread
 *   WARPSHMEM_GROUP_SCOPE(Group, result, name, (parameters), expression)
 *   WARPSHMEM_STREAM_SCOPE(result, name, (parameters), expression)   gains a parameter `stream`
 * The expression forwards to `caller`, an object that stands for whoever makes the call. */
#pragma once

#include "../types/regions.h"
#include "type_tables.h"

/* clang-format off */
#define WARPSHMEM_UNWRAP(...) __VA_ARGS__

/* The sets of scopes that a call comes in: Thread, Groups (warp and block) and Stream. */
#define WARPSHMEM_T(R, name, ...) WARPSHMEM_THREAD_SCOPE(R, nvshmem_##name, __VA_ARGS__)
#define WARPSHMEM_TX(R, name, ...) WARPSHMEM_THREAD_SCOPE(R, nvshmemx_##name, __VA_ARGS__)
#define WARPSHMEM_G(R, name, ...)                                                                  \
  WARPSHMEM_GROUP_SCOPE(Warp, R, nvshmemx_##name##_warp, __VA_ARGS__)                              \
  WARPSHMEM_GROUP_SCOPE(Block, R, nvshmemx_##name##_block, __VA_ARGS__)
#define WARPSHMEM_S(R, name, parameters, ...)                                                      \
  WARPSHMEM_STREAM_SCOPE(R, nvshmemx_##name##_on_stream,                                           \
                        (WARPSHMEM_UNWRAP parameters, cudaStream_t stream), __VA_ARGS__)
#define WARPSHMEM_S_VOID(name, ...)                                                                \
  WARPSHMEM_STREAM_SCOPE(void, nvshmemx_##name##_on_stream, (cudaStream_t stream), __VA_ARGS__)
#define WARPSHMEM_TS(...) WARPSHMEM_T(__VA_ARGS__) WARPSHMEM_S(__VA_ARGS__)
/* Most calls come this way, and each level of macros that they pass costs every file time. */
#define WARPSHMEM_TGS(R, name, parameters, ...)                                                    \
  WARPSHMEM_THREAD_SCOPE(R, nvshmem_##name, parameters, __VA_ARGS__)                               \
  WARPSHMEM_GROUP_SCOPE(Warp, R, nvshmemx_##name##_warp, parameters, __VA_ARGS__)                  \
  WARPSHMEM_GROUP_SCOPE(Block, R, nvshmemx_##name##_block, parameters, __VA_ARGS__)                \
  WARPSHMEM_STREAM_SCOPE(R, nvshmemx_##name##_on_stream,                                           \
                        (WARPSHMEM_UNWRAP parameters, cudaStream_t stream), __VA_ARGS__)

/* Remote memory access */

#define WARPSHMEM_TRANSFER(name, verb, T, width, completion)                                       \
  WARPSHMEM_TGS(void, name, (T* dest, const T* source, size_t nelems, int pe),                     \
    caller.verb(dest, source, {nelems, width}, {pe}, warpshmem::Completion::completion))

#define WARPSHMEM_PUT_SIGNAL(name, T, width, completion)                                           \
  WARPSHMEM_TGS(void, name,                                                                        \
    (T* dest, const T* source, size_t nelems, uint64_t* sig_addr, uint64_t signal, int sig_op,     \
     int pe),                                                                                      \
    caller.put_signal(dest, source, {nelems, width}, {sig_addr, signal, sig_op}, {pe},             \
                      warpshmem::Completion::completion))

#define WARPSHMEM_CONTIGUOUS(put_name, get_name, T, width)                                         \
  WARPSHMEM_TRANSFER(put_name, put, T, width, blocking)                                            \
  WARPSHMEM_TRANSFER(put_name##_nbi, put, T, width, at_quiet)                                      \
  WARPSHMEM_TRANSFER(get_name, get, T, width, blocking)                                            \
  WARPSHMEM_TRANSFER(get_name##_nbi, get, T, width, at_quiet)                                      \
  WARPSHMEM_PUT_SIGNAL(put_name##_signal, T, width, blocking)                                      \
  WARPSHMEM_PUT_SIGNAL(put_name##_signal_nbi, T, width, at_quiet)

#define WARPSHMEM_STRIDED(name, verb, T, width)                                                    \
  WARPSHMEM_TGS(void, name,                                                                        \
    (T* dest, const T* source, ptrdiff_t dst, ptrdiff_t sst, size_t nelems, int pe),               \
    caller.verb({dest, source, dst, sst, {nelems, width}}, {pe}))

#define WARPSHMEM_TYPED_RMA(name, T)                                                               \
  WARPSHMEM_CONTIGUOUS(name##_put, name##_get, T, sizeof(T))                                       \
  WARPSHMEM_STRIDED(name##_iput, put_strided, T, sizeof(T))                                        \
  WARPSHMEM_STRIDED(name##_iget, get_strided, T, sizeof(T))                                        \
  WARPSHMEM_TS(void, name##_p, (T* dest, T value, int pe),                                         \
    caller.store(dest, warpshmem::to_bits(value), sizeof(T), {pe}))                                \
  WARPSHMEM_TS(T, name##_g, (const T* source, int pe),                                             \
    warpshmem::from_bits<T>(caller.load(source, sizeof(T), {pe})))

#define WARPSHMEM_SIZED_RMA(bits)                                                                  \
  WARPSHMEM_CONTIGUOUS(put##bits, get##bits, void, (bits) / 8)                                     \
  WARPSHMEM_STRIDED(iput##bits, put_strided, void, (bits) / 8)                                     \
  WARPSHMEM_STRIDED(iget##bits, get_strided, void, (bits) / 8)

#define WARPSHMEM_SMEM_CALLS                                                                       \
  WARPSHMEM_TX(int, ask_smem, (nvshmemx_smem_amount_t amount), warpshmem::nvshmem_smem(amount))    \
  WARPSHMEM_THREAD_SCOPE(int, warpshmem_ask_smem, (nvshmemx_smem_amount_t amount),                 \
    warpshmem::smem_bytes_for(amount))                                                             \
  WARPSHMEM_GROUP_SCOPE(Block, void, nvshmemx_give_smem, (void* smem, size_t size),                \
    caller.give_smem(smem, size))                                                                  \
  WARPSHMEM_GROUP_SCOPE(Block, void, nvshmemx_release_smem, (void), caller.give_smem(nullptr, 0))

/* The host's start and stop are in host_calls.h. */
#define WARPSHMEM_REGION_CALLS                                                                     \
  WARPSHMEM_GROUP_SCOPE(Block, int, nvshmemx_region_start_block,                                   \
    (nvshmemx_region_handle_t* handle, const nvshmemx_region_attrs_t* attrs),                      \
    caller.start_region(handle, attrs))                                                            \
  WARPSHMEM_GROUP_SCOPE(Block, int, nvshmemx_region_stop_block, (nvshmemx_region_handle_t handle), \
    caller.stop_region(handle))                                                                    \
  WARPSHMEM_TX(int, region_is_active, (uint32_t hints, int* active),                               \
    caller.is_in_region(hints, active))

#define WARPSHMEM_RMA_CALLS                                                                        \
  WARPSHMEM_SMEM_CALLS                                                                             \
  WARPSHMEM_REGION_CALLS                                                                           \
  WARPSHMEM_RMA_TYPES(WARPSHMEM_TYPED_RMA)                                                         \
  WARPSHMEM_ELEMENT_BITS(WARPSHMEM_SIZED_RMA)                                                      \
  WARPSHMEM_CONTIGUOUS(putmem, getmem, void, 1)

/* Atomics */

#define WARPSHMEM_UPDATE(op, T, ...)                                                               \
  static_cast<void>(caller.atomic(                                                                 \
      warpshmem::updating<T>(warpshmem::AtomicOp::op, __VA_ARGS__), {pe}))
#define WARPSHMEM_FETCH(op, T, ...)                                                                \
  warpshmem::from_bits<T>(caller.atomic(                                                           \
      warpshmem::fetching<T>(warpshmem::AtomicOp::op, __VA_ARGS__), {pe}))

#define WARPSHMEM_ATOMIC_PAIR(SCOPES, update_name, fetch_name, op, T)                              \
  SCOPES(void, update_name, (T* dest, T value, int pe), WARPSHMEM_UPDATE(op, T, dest, value))      \
  SCOPES(T, fetch_name, (T* dest, T value, int pe), WARPSHMEM_FETCH(op, T, dest, value))

#define WARPSHMEM_STANDARD_ATOMICS(name, T)                                                        \
  WARPSHMEM_ATOMIC_PAIR(WARPSHMEM_T, name##_atomic_add, name##_atomic_fetch_add, add, T)           \
  WARPSHMEM_T(void, name##_atomic_inc, (T* dest, int pe), WARPSHMEM_UPDATE(add, T, dest, 1))       \
  WARPSHMEM_T(T, name##_atomic_fetch_inc, (T* dest, int pe), WARPSHMEM_FETCH(add, T, dest, 1))     \
  WARPSHMEM_T(T, name##_atomic_compare_swap, (T* dest, T cond, T value, int pe),                   \
    WARPSHMEM_FETCH(compare_swap, T, dest, value, cond))

#define WARPSHMEM_EXTENDED_ATOMICS(name, T)                                                        \
  WARPSHMEM_ATOMIC_PAIR(WARPSHMEM_T, name##_atomic_set, name##_atomic_swap, swap, T)               \
  WARPSHMEM_T(T, name##_atomic_fetch, (const T* source, int pe),                                   \
    WARPSHMEM_FETCH(read, T, source, 0))

#define WARPSHMEM_BITWISE_ATOMICS(name, T)                                                         \
  WARPSHMEM_ATOMIC_PAIR(WARPSHMEM_T, name##_atomic_and, name##_atomic_fetch_and, bit_and, T)       \
  WARPSHMEM_ATOMIC_PAIR(WARPSHMEM_T, name##_atomic_or, name##_atomic_fetch_or, bit_or, T)          \
  WARPSHMEM_ATOMIC_PAIR(WARPSHMEM_T, name##_atomic_xor, name##_atomic_fetch_xor, bit_xor, T)

#define WARPSHMEM_FLOAT_ATOMICS(name, T)                                                           \
  WARPSHMEM_ATOMIC_PAIR(WARPSHMEM_TX, name##_atomic_add, name##_atomic_fetch_add, add_float, T)

#define WARPSHMEM_ATOMIC_CALLS                                                                     \
  WARPSHMEM_STANDARD_ATOMIC_TYPES(WARPSHMEM_STANDARD_ATOMICS)                                      \
  WARPSHMEM_EXTENDED_ATOMIC_TYPES(WARPSHMEM_EXTENDED_ATOMICS)                                      \
  WARPSHMEM_BITWISE_ATOMIC_TYPES(WARPSHMEM_BITWISE_ATOMICS)                                        \
  WARPSHMEM_FLOAT_ATOMIC_TYPES(WARPSHMEM_FLOAT_ATOMICS)

/* Waits, tests, signals and ordering */

#define WARPSHMEM_WAIT(R, T, blocks, goal, ...)                                                    \
  static_cast<R>(caller.wait(                                                                      \
    warpshmem::condition_on<T>(blocks, warpshmem::WaitCondition::Goal::goal, __VA_ARGS__)))

#define WARPSHMEM_WAIT_SETS(ALL_SCOPES, AllResult, stem, suffix, T, blocks, Operand)               \
  ALL_SCOPES(AllResult, stem##_all##suffix,                                                        \
    (T* ivars, size_t nelems, const int* status, int cmp, Operand operand),                        \
    WARPSHMEM_WAIT(AllResult, T, blocks, all, ivars, cmp, operand, nelems, status))                \
  WARPSHMEM_T(size_t, stem##_any##suffix,                                                          \
    (T* ivars, size_t nelems, const int* status, int cmp, Operand operand),                        \
    WARPSHMEM_WAIT(size_t, T, blocks, any, ivars, cmp, operand, nelems, status))                   \
  WARPSHMEM_T(size_t, stem##_some##suffix,                                                         \
    (T* ivars, size_t nelems, size_t* indices, const int* status, int cmp, Operand operand),       \
    WARPSHMEM_WAIT(size_t, T, blocks, some, ivars, cmp, operand, nelems, status, indices))

#define WARPSHMEM_TYPED_WAITS(name, T)                                                             \
  WARPSHMEM_TS(void, name##_wait_until, (T* ivar, int cmp, T value),                               \
    WARPSHMEM_WAIT(void, T, true, value, ivar, cmp, value))                                        \
  WARPSHMEM_T(int, name##_test, (T* ivar, int cmp, T value),                                       \
    WARPSHMEM_WAIT(int, T, false, all, ivar, cmp, value))                                          \
  WARPSHMEM_WAIT_SETS(WARPSHMEM_TS, void, name##_wait_until, , T, true, T)                         \
  WARPSHMEM_WAIT_SETS(WARPSHMEM_TS, void, name##_wait_until, _vector, T, true, const T*)           \
  WARPSHMEM_WAIT_SETS(WARPSHMEM_T, int, name##_test, , T, false, T)                                \
  WARPSHMEM_WAIT_SETS(WARPSHMEM_T, int, name##_test, _vector, T, false, const T*)

#define WARPSHMEM_SIGNAL_OP(SCOPES)                                                                \
  SCOPES(void, signal_op, (uint64_t* sig_addr, uint64_t signal, int sig_op, int pe),               \
    caller.signal({sig_addr, signal, sig_op}, {pe}))
#define WARPSHMEM_SIGNAL_WAIT(SCOPES, R)                                                           \
  SCOPES(R, signal_wait_until, (uint64_t* sig_addr, int cmp, uint64_t value),                      \
    WARPSHMEM_WAIT(R, uint64_t, true, value, sig_addr, cmp, value))

#define WARPSHMEM_COUNTED_SIGNALS                                                                  \
  WARPSHMEM_TX(void, signal_counted_reset, (uint64_t* sig_addr),                                   \
    caller.signal({sig_addr, 0, NVSHMEM_SIGNAL_SET}, {caller.my_pe()}))                            \
  WARPSHMEM_TX(uint64_t, signal_counted_load, (const uint64_t* sig_addr),                          \
    WARPSHMEM_WAIT(uint64_t, uint64_t, false, value, sig_addr, NVSHMEM_CMP_GE, uint64_t{0}))       \
  WARPSHMEM_TX(void, signal_counted_wait_until, (const uint64_t* sig_addr, uint64_t expected),     \
    static_cast<void>(caller.wait(warpshmem::counter_reaches(sig_addr, expected))))                \
  WARPSHMEM_GROUP_SCOPE(Block, int, nvshmemx_putmem_signal_counted_nbi_block,                      \
    (void* dest, const void* source, size_t bytes, uint64_t* sig_addr, int pe),                    \
    caller.put_counted(dest, source, bytes, sig_addr, {pe}))

#define WARPSHMEM_SYNCHRONIZATION_CALLS                                                            \
  WARPSHMEM_COUNTED_SIGNALS                                                                        \
  WARPSHMEM_WAIT_TYPES(WARPSHMEM_TYPED_WAITS)                                                      \
  WARPSHMEM_SIGNAL_OP(WARPSHMEM_TX)                                                                \
  WARPSHMEM_SIGNAL_OP(WARPSHMEM_S)                                                                 \
  WARPSHMEM_SIGNAL_WAIT(WARPSHMEM_T, uint64_t)                                                     \
  WARPSHMEM_SIGNAL_WAIT(WARPSHMEM_S, void)                                                         \
  WARPSHMEM_T(uint64_t, signal_fetch, (const uint64_t* sig_addr),                                  \
    WARPSHMEM_WAIT(uint64_t, uint64_t, false, value, sig_addr, NVSHMEM_CMP_GE, uint64_t{0}))       \
  WARPSHMEM_T(void, fence, (void), caller.fence())                                                 \
  WARPSHMEM_G(void, fence, (void), caller.group_fence())                                           \
  WARPSHMEM_T(void, quiet, (void), caller.quiet())                                                 \
  WARPSHMEM_G(void, quiet, (void), caller.group_quiet())                                           \
  WARPSHMEM_S_VOID(quiet, caller.quiet())                                                          \
  WARPSHMEM_TX(void, flush, (void), caller.flush())                                                \
  WARPSHMEM_G(void, flush, (void), caller.flush())                                                 \
  WARPSHMEM_S_VOID(flush, caller.flush())

/* Channels, which NVSHMEM calls queue pairs */

#define WARPSHMEM_QP(R, name, ...)                                                                 \
  WARPSHMEM_THREAD_SCOPE(R, nvshmemx_qp_##name, __VA_ARGS__)                                       \
  WARPSHMEM_GROUP_SCOPE(Warp, R, nvshmemx_qp_##name##_warp, __VA_ARGS__)                           \
  WARPSHMEM_GROUP_SCOPE(Block, R, nvshmemx_qp_##name##_block, __VA_ARGS__)

#define WARPSHMEM_QP_TRANSFER(SCOPES, name, verb, T, width, completion)                            \
  SCOPES(void, name, (T* dest, const T* source, size_t nelems, int pe, nvshmemx_qp_handle_t qp),   \
    caller.verb(dest, source, {nelems, width}, {pe, qp}, warpshmem::Completion::completion))

#define WARPSHMEM_QP_PUT_SIGNAL(name, T, width, completion)                                        \
  WARPSHMEM_QP(void, name,                                                                         \
    (T* dest, const T* source, size_t nelems, uint64_t* sig_addr, uint64_t signal, int sig_op,     \
     int pe, nvshmemx_qp_handle_t qp),                                                             \
    caller.put_signal(dest, source, {nelems, width}, {sig_addr, signal, sig_op}, {pe, qp},         \
                      warpshmem::Completion::completion))

#define WARPSHMEM_QP_CONTIGUOUS(put_name, get_name, T, width)                                      \
  WARPSHMEM_QP_TRANSFER(WARPSHMEM_QP, put_name, put, T, width, blocking)                           \
  WARPSHMEM_QP_TRANSFER(WARPSHMEM_QP, put_name##_nbi, put, T, width, at_quiet)                     \
  WARPSHMEM_QP_TRANSFER(WARPSHMEM_QP, get_name, get, T, width, blocking)                           \
  WARPSHMEM_QP_TRANSFER(WARPSHMEM_QP, get_name##_nbi, get, T, width, at_quiet)                     \
  WARPSHMEM_QP_PUT_SIGNAL(put_name##_signal, T, width, blocking)                                   \
  WARPSHMEM_QP_PUT_SIGNAL(put_name##_signal_nbi, T, width, at_quiet)

#define WARPSHMEM_QP_TYPED_RMA(name, T)                                                            \
  WARPSHMEM_QP_CONTIGUOUS(name##_put, name##_get, T, sizeof(T))                                    \
  WARPSHMEM_TX(void, qp_##name##_p, (T* dest, T value, int pe, nvshmemx_qp_handle_t qp),           \
    caller.store(dest, warpshmem::to_bits(value), sizeof(T), {pe, qp}))                            \
  WARPSHMEM_TX(T, qp_##name##_g, (const T* source, int pe, nvshmemx_qp_handle_t qp),               \
    warpshmem::from_bits<T>(caller.load(source, sizeof(T), {pe, qp})))

#define WARPSHMEM_QP_ORDERING(name)                                                                \
  WARPSHMEM_QP(void, name, (int pe, const nvshmemx_qp_handle_t* qps, int count),                   \
    caller.quiet({pe, qps, count}))

/* Our own, in the same scopes. */
#define WARPSHMEM_OWN_T(R, name, ...) WARPSHMEM_THREAD_SCOPE(R, warpshmem_##name, __VA_ARGS__)
#define WARPSHMEM_OWN_TG(R, name, ...)                                                             \
  WARPSHMEM_OWN_T(R, name, __VA_ARGS__)                                                            \
  WARPSHMEM_GROUP_SCOPE(Warp, R, warpshmem_##name##_warp, __VA_ARGS__)                             \
  WARPSHMEM_GROUP_SCOPE(Block, R, warpshmem_##name##_block, __VA_ARGS__)

#define WARPSHMEM_QP_ADD(name, T)                                                                  \
  WARPSHMEM_OWN_T(void, qp_##name##_atomic_add,                                                    \
    (T* dest, T value, int pe, nvshmemx_qp_handle_t qp),                                           \
    static_cast<void>(caller.atomic(                                                               \
        warpshmem::updating<T>(warpshmem::AtomicOp::add, dest, value).after_puts(), {pe, qp})))

#define WARPSHMEM_CHANNEL_CALLS                                                                    \
  WARPSHMEM_RMA_TYPES(WARPSHMEM_QP_TYPED_RMA)                                                      \
  WARPSHMEM_QP_CONTIGUOUS(putmem, getmem, void, 1)                                                 \
  WARPSHMEM_TX(void, qp_signal_op,                                                                 \
    (uint64_t* sig_addr, uint64_t signal, int sig_op, int pe, nvshmemx_qp_handle_t qp),            \
    caller.signal({sig_addr, signal, sig_op, true}, {pe, qp}))                                     \
  WARPSHMEM_QP_ORDERING(quiet)                                                                     \
  WARPSHMEM_QP_ORDERING(fence)                                                                     \
  WARPSHMEM_QP_TRANSFER(WARPSHMEM_OWN_TG, qp_putmem_deferred, put, void, 1, deferred)              \
  WARPSHMEM_STANDARD_ATOMIC_TYPES(WARPSHMEM_QP_ADD)                                                \
  WARPSHMEM_OWN_T(int, channel_count, (void), caller.channel_count())

/* Collectives */

#define WARPSHMEM_COLLECT(kind, Reducer, ...)                                                      \
  caller.collective(warpshmem::CollectiveOf<warpshmem::CallKind::kind, warpshmem::Reducer>{        \
    {warpshmem::CallKind::kind, __VA_ARGS__}})

#define WARPSHMEM_SYNC(kind, team) WARPSHMEM_COLLECT(kind, Copier, team)

#define WARPSHMEM_ON_BUFFERS(name, T, ...)                                                         \
  WARPSHMEM_TGS(int, name, (nvshmem_team_t team, T* dest, const T* source, size_t nelems),         \
    __VA_ARGS__)

#define WARPSHMEM_MOVING(kind, T, width, root)                                                     \
  WARPSHMEM_COLLECT(kind, Copier, team, dest, source, {nelems, width},                             \
                    {{}, warpshmem::Element<T>::type}, root)

#define WARPSHMEM_MOVES(broadcast_name, fcollect_name, alltoall_name, T, width)                    \
  WARPSHMEM_TGS(int, broadcast_name,                                                               \
    (nvshmem_team_t team, T* dest, const T* source, size_t nelems, int root),                      \
    WARPSHMEM_MOVING(broadcast, T, width, root))                                                   \
  WARPSHMEM_ON_BUFFERS(fcollect_name, T, WARPSHMEM_MOVING(fcollect, T, width, 0))                  \
  WARPSHMEM_ON_BUFFERS(alltoall_name, T, WARPSHMEM_MOVING(alltoall, T, width, 0))

#define WARPSHMEM_TYPED_MOVES(name, T)                                                             \
  WARPSHMEM_MOVES(name##_broadcast, name##_fcollect, name##_alltoall, T, sizeof(T))

#define WARPSHMEM_REDUCING(kind, op, T)                                                            \
  WARPSHMEM_COLLECT(kind, Element<T>::Reducer, team, dest, source, {nelems, sizeof(T)},            \
                    {warpshmem::ReduceOp::op, warpshmem::Element<T>::type})

#define WARPSHMEM_REDUCTIONS(stem, op, T)                                                          \
  WARPSHMEM_ON_BUFFERS(stem##reduce, T, WARPSHMEM_REDUCING(reduce, op, T))                         \
  WARPSHMEM_ON_BUFFERS(stem##reducescatter, T, WARPSHMEM_REDUCING(reduce_scatter, op, T))

#define WARPSHMEM_BITWISE_REDUCTIONS(name, T)                                                      \
  WARPSHMEM_REDUCTIONS(name##_and_, bit_and, T)                                                    \
  WARPSHMEM_REDUCTIONS(name##_or_, bit_or, T)                                                      \
  WARPSHMEM_REDUCTIONS(name##_xor_, bit_xor, T)

#define WARPSHMEM_ARITHMETIC_REDUCTIONS(name, T)                                                   \
  WARPSHMEM_REDUCTIONS(name##_min_, least, T)                                                      \
  WARPSHMEM_REDUCTIONS(name##_max_, greatest, T)                                                   \
  WARPSHMEM_REDUCTIONS(name##_sum_, sum, T)                                                        \
  WARPSHMEM_REDUCTIONS(name##_prod_, product, T)

#define WARPSHMEM_OF_WORLD(name, kind)                                                             \
  WARPSHMEM_T(void, name, (void), static_cast<void>(WARPSHMEM_SYNC(kind, NVSHMEM_TEAM_WORLD)))     \
  WARPSHMEM_G(void, name, (void), static_cast<void>(WARPSHMEM_SYNC(kind, NVSHMEM_TEAM_WORLD)))     \
  WARPSHMEM_S_VOID(name, static_cast<void>(WARPSHMEM_SYNC(kind, NVSHMEM_TEAM_WORLD)))

#define WARPSHMEM_COLLECTIVE_CALLS                                                                 \
  WARPSHMEM_OF_WORLD(barrier_all, barrier)                                                         \
  WARPSHMEM_OF_WORLD(sync_all, sync)                                                               \
  WARPSHMEM_TGS(int, barrier, (nvshmem_team_t team), WARPSHMEM_SYNC(barrier, team))                \
  WARPSHMEM_TGS(int, team_sync, (nvshmem_team_t team), WARPSHMEM_SYNC(sync, team))                 \
  WARPSHMEM_TGS(int, sync, (nvshmem_team_t team), WARPSHMEM_SYNC(sync, team))                      \
  WARPSHMEM_GROUP_SCOPE(WarpGroup, int, nvshmemx_barrier_warpgroup, (nvshmem_team_t team),         \
    WARPSHMEM_SYNC(barrier, team))                                                                 \
  WARPSHMEM_RMA_TYPES(WARPSHMEM_TYPED_MOVES)                                                       \
  WARPSHMEM_MOVES(broadcastmem, fcollectmem, alltoallmem, void, 1)                                 \
  WARPSHMEM_BITWISE_REDUCE_TYPES(WARPSHMEM_BITWISE_REDUCTIONS)                                     \
  WARPSHMEM_REDUCE_TYPES(WARPSHMEM_ARITHMETIC_REDUCTIONS)                                          \
  WARPSHMEM_GROUP_SCOPE(Block, int, nvshmemx_double2_maxloc_reduce_block,                          \
    (nvshmem_team_t team, double2* dest, const double2* source, size_t nelems),                    \
    WARPSHMEM_COLLECT(reduce, LocatedReducer, team, dest, source, {nelems, sizeof(double2)},       \
                      {warpshmem::ReduceOp::greatest, warpshmem::ElementType::located_double}))

/* Queries */

#define WARPSHMEM_QUERY_CALLS                                                                      \
  WARPSHMEM_T(int, my_pe, (void), caller.my_pe())                                                  \
  WARPSHMEM_T(int, n_pes, (void), caller.n_pes())                                                  \
  WARPSHMEM_T(int, team_my_pe, (nvshmem_team_t team), caller.team_rank(team))                      \
  WARPSHMEM_T(int, team_n_pes, (nvshmem_team_t team), caller.team_size(team))                      \
  WARPSHMEM_T(int, team_translate_pe, (nvshmem_team_t src_team, int pe, nvshmem_team_t dest_team), \
    caller.translate(src_team, pe, dest_team))                                                     \
  WARPSHMEM_T(void*, ptr, (const void* address, int pe), caller.peer_pointer(address, pe))         \
  WARPSHMEM_TX(void*, mc_ptr, (nvshmem_team_t team, const void* address),                          \
    caller.multicast_pointer(team, address))                                                       \
  WARPSHMEM_T(void, global_exit, (int status), caller.global_exit(status))                         \
  WARPSHMEM_T(void, info_get_name, (char* name), warpshmem::write_name(name))                      \
  WARPSHMEM_T(void, info_get_version, (int* major, int* minor),                                    \
    warpshmem::write_specification_version(major, minor))                                          \
  WARPSHMEM_TX(void, vendor_get_version_info, (int* major, int* minor, int* patch),                \
    warpshmem::write_vendor_version(major, minor, patch))

#define WARPSHMEM_ALL_CALLS                                                                        \
  WARPSHMEM_RMA_CALLS WARPSHMEM_ATOMIC_CALLS WARPSHMEM_SYNCHRONIZATION_CALLS                       \
  WARPSHMEM_CHANNEL_CALLS WARPSHMEM_COLLECTIVE_CALLS WARPSHMEM_QUERY_CALLS
/* clang-format on */
