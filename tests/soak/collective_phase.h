// One collective: its buffers, its call, and the check against the model.
#pragma once

#include "collective_model.h"

namespace soak {

/// The body of a function that makes the call of `phase` through CALL, and gives its code.
// clang-format off
#define SOAK_COLLECTIVE(CALL, to, from)                                                            \
  auto* const to_words = reinterpret_cast<uint32_t*>(to);                                          \
  const auto* const from_words = reinterpret_cast<const uint32_t*>(from);                          \
  const nvshmem_team_t team = phase.team;                                                          \
  const int root = phase.root;                                                                     \
  const unsigned bytes = phase.bytes;                                                              \
  switch (kind) {                                                                                  \
    case Kind::sync: CALL(sync, team_sync, team);                                                  \
    case Kind::barrier: CALL(barrier, barrier, team);                                              \
    case Kind::broadcast: CALL(broadcast, broadcastmem, team, to, from, bytes, root);              \
    case Kind::fcollect: CALL(fcollect, fcollectmem, team, to, from, bytes);                       \
    case Kind::alltoall: CALL(alltoall, alltoallmem, team, to, from, bytes);                       \
    case Kind::reduce: CALL(reduce, uint32_sum_reduce, team, to_words, from_words, bytes / 4);     \
    default: CALL(reducescatter, uint32_max_reducescatter, team, to_words, from_words, bytes / 4); \
  }
// clang-format on

SOAK_ANYWHERE unsigned char* source_of(const Job& job, const Phase& phase) {
  return (phase.has_ordinary_source ? job.local : job.heap)->source + phase.source_offset;
}
SOAK_ANYWHERE unsigned char* destination_of(const Job& job, const Phase& phase) {
  return (phase.has_ordinary_destination ? job.local : job.heap)->destination +
         phase.destination_offset;
}

template <class Group>
SOAK_CODE void prepare(const Job& job, const Phase& phase) {
  for (unsigned i = Group::rank(); i < source_bytes(phase); i += Group::size()) {
    source_of(job, phase)[i] = source_byte(job, phase, i);
  }
  for (unsigned i = Group::rank(); i < destination_bytes(phase) + kGap; i += Group::size()) {
    destination_of(job, phase)[i] = byte_before(job, phase, i);
  }
}

/// `code` is 0 if all the calls succeeded.
template <class Group>
SOAK_CODE void verify(const Job& job, const Phase& phase, int code) {
  const auto expect = [&](unsigned byte, uint64_t expected, uint64_t seen) {
    if (expected == seen) return;
    record(*job.local,
           {job.round, phase.step, -1, phase.scope, phase.kind, job.me, byte, expected, seen});
  };
  expect(0, 0, code);
  for (unsigned i = Group::rank(); i < destination_bytes(phase) + kGap; i += Group::size()) {
    expect(i, byte_after(job, phase, i), destination_of(job, phase)[i]);
  }
}

template <class Group>
SOAK_CALL_SITE int collect(Kind kind, const Phase& phase, unsigned char* to,
                           const unsigned char* from) {
#define SOAK_IF_COMPILED(which, ...)                                  \
  if constexpr (kIsCpu || kernels_have(Kind::which, Group::kScope)) { \
    SOAK_BY_GROUP(__VA_ARGS__);                                       \
  } else {                                                            \
    return -1;                                                        \
  }
  SOAK_COLLECTIVE(SOAK_IF_COMPILED, to, from)
}

/// The sync keeps peers off a destination until it is poisoned. A barrier must complete a put.
template <class Group>
SOAK_CODE void run_phase(const Job& job, const Phase& phase) {
  unsigned char* const to = destination_of(job, phase);
  unsigned char* const from = source_of(job, phase);
  prepare<Group>(job, phase);
  int code = collect<Group>(Kind::sync, phase, to, from);
  if (phase.kind == Kind::barrier) {
    transfer<Group>(Kind::put_nbi, from, to, {phase.bytes}, {phase.next_pe, 0});
  }
  code |= collect<Group>(phase.kind, phase, to, from);
  verify<Group>(job, phase, code);
}

inline int enqueue_alltoallv(const Phase& phase, void* to, const void* from, cudaStream_t stream) {
  int64_t sent[kMostPes], received[kMostPes], offsets[kMostPes];
  for (int peer = 0; peer < phase.size; ++peer) {
    sent[peer] = uneven_count(phase, phase.rank, peer);
    received[peer] = uneven_count(phase, peer, phase.rank);
    offsets[peer] = int64_t{peer} * phase.bytes;
  }
  const size_t rows = size_t{phase.bytes} * phase.size;
  const warpshmem_slices_t in = {received, offsets, rows};
  const warpshmem_slices_t out = {sent, offsets, rows};
  return warpshmem_alltoallv_on_stream(phase.team, to, &in, from, &out, 1, WARPSHMEM_UINT8, stream);
}

inline int enqueue_typed(const Phase& phase, unsigned char* to, unsigned char* from,
                         cudaStream_t stream) {
  constexpr warpshmem_type_t kBytes = WARPSHMEM_UINT8;
  constexpr warpshmem_type_t kWords = WARPSHMEM_UINT32;
  const unsigned bytes = phase.bytes;
  const int root = phase.root;
  const warpshmem_message_t out = {from, bytes, kBytes, (phase.rank + root) % phase.size};
  const warpshmem_message_t in = {to, bytes, kBytes, (phase.rank + phase.size - root) % phase.size};
#define SOAK_TYPED(name, ...) return warpshmem_##name##_on_stream(phase.team, __VA_ARGS__, stream)
  // clang-format off
  switch (phase.kind) {
    case Kind::broadcast: SOAK_TYPED(broadcast, to, from, bytes, kBytes, root);
    case Kind::fcollect: SOAK_TYPED(allgather, to, from, bytes, kBytes);
    case Kind::alltoall: SOAK_TYPED(alltoall, to, from, bytes, kBytes);
    case Kind::reduce: SOAK_TYPED(allreduce, to, from, bytes / 4, kWords, WARPSHMEM_SUM);
    case Kind::reducescatter:
      SOAK_TYPED(reduce_scatter, to, from, bytes / 4, kWords, WARPSHMEM_MAX);
    case Kind::reduce_to_root: SOAK_TYPED(reduce, to, from, bytes / 4, kWords, WARPSHMEM_SUM, root);
    case Kind::gather: SOAK_TYPED(gather, to, from, bytes, kBytes, root);
    case Kind::scatter: SOAK_TYPED(scatter, to, from, bytes, kBytes, root);
    case Kind::send_recv: SOAK_TYPED(send_recv, &out, 1, &in, 1);
    case Kind::rmsnorm:
      SOAK_TYPED(allreduce_rmsnorm, to, to + bytes, from, from + bytes,
                 bytes / 2 / phase.row_length, phase.row_length, WARPSHMEM_BFLOAT16, 0);
    default: return enqueue_alltoallv(phase, to, from, stream);
  }
  // clang-format on
}

/// The calls of `run_phase`, on a stream.
inline int enqueue(const Job& job, const Phase& phase, cudaStream_t stream) {
  unsigned char* const to = destination_of(job, phase);
  unsigned char* const from = source_of(job, phase);
#define SOAK_ON_STREAM(which, name, ...) return nvshmemx_##name##_on_stream(__VA_ARGS__, stream)
  const auto call = [&](Kind kind) { SOAK_COLLECTIVE(SOAK_ON_STREAM, to, from) };
  const int code = call(Kind::sync);
  if (phase.kind == Kind::barrier) {
    nvshmemx_putmem_nbi_on_stream(to, from, phase.bytes, phase.next_pe, stream);
  }
  return code | (phase.is_typed ? enqueue_typed(phase, to, from, stream) : call(phase.kind));
}

}  // namespace soak
