// One collective and its serial model. Each member's source is a known cut of the noise, so every
// member can work out its own result.
#pragma once

#include "calls.h"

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
  return job.heap->source + phase.source_offset;
}
SOAK_ANYWHERE unsigned char* destination_of(const Job& job, const Phase& phase) {
  return job.heap->destination + phase.destination_offset;
}

SOAK_CODE const unsigned char* contribution(const Job& job, const Phase& phase, unsigned rank) {
  return job.local->noise + phase.noise_start + 1021 * rank;
}

SOAK_CODE unsigned result_bytes(const Phase& phase) {
  return phase.bytes * (between(phase.kind, Kind::fcollect, Kind::alltoall) ? phase.size : 1);
}

SOAK_CODE unsigned char result_byte(const Job& job, const Phase& phase, unsigned i) {
  if (i >= result_bytes(phase)) return kPoison;
  const unsigned own_part = phase.rank * phase.bytes;
  switch (phase.kind) {
    case Kind::barrier:
      return contribution(job, phase, (phase.rank + phase.size - 1) % phase.size)[i];
    case Kind::broadcast:
      return contribution(job, phase, phase.root)[i];
    case Kind::fcollect:
      return contribution(job, phase, i / phase.bytes)[i % phase.bytes];
    case Kind::alltoall:
      return contribution(job, phase, i / phase.bytes)[own_part + i % phase.bytes];
    default:
      break;
  }
  const bool sums = phase.kind == Kind::reduce;
  uint32_t result = 0;
  for (int rank = 0; rank < phase.size; ++rank) {
    uint32_t word = 0;
    memcpy(&word, contribution(job, phase, rank) + (sums ? 0 : own_part) + i / 4 * 4, 4);
    result = sums ? result + word : (word > result ? word : result);
  }
  return static_cast<unsigned char>(result >> i % 4 * 8);
}

template <class Group>
SOAK_CODE void prepare(const Job& job, const Phase& phase) {
  for (unsigned i = Group::rank(); i < phase.bytes * phase.size; i += Group::size()) {
    source_of(job, phase)[i] = contribution(job, phase, phase.rank)[i];
  }
  for (unsigned i = Group::rank(); i < result_bytes(phase) + kGap; i += Group::size()) {
    destination_of(job, phase)[i] = kPoison;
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
  for (unsigned i = Group::rank(); i < result_bytes(phase) + kGap; i += Group::size()) {
    expect(i, result_byte(job, phase, i), destination_of(job, phase)[i]);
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

/// The calls of `run_phase`, on a stream.
inline int enqueue(const Job& job, const Phase& phase, cudaStream_t stream) {
  unsigned char* const to = destination_of(job, phase);
  const unsigned char* const from = source_of(job, phase);
#define SOAK_ON_STREAM(which, name, ...) return nvshmemx_##name##_on_stream(__VA_ARGS__, stream)
  const auto call = [&](Kind kind) { SOAK_COLLECTIVE(SOAK_ON_STREAM, to, from) };
  const int code = call(Kind::sync);
  if (phase.kind == Kind::barrier) {
    nvshmemx_putmem_nbi_on_stream(to, from, phase.bytes, phase.next_pe, stream);
  }
  return code | call(phase.kind);
}

}  // namespace soak
