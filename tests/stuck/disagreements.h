// Jobs of two PEs whose stream calls do not match. Each must end with a message.
#pragma once

#include <warpshmem.h>

#include <cstdint>
#include <functional>
#include <map>
#include <string>

/// Makes the call of the job `name`, with `count` elements where the name does not fix that.
/// `write(to, from, bytes)` copies from the host to the heap.
template <class Write>
int disagree(const std::string& name, size_t count, Write write) {
  constexpr nvshmem_team_t kTeam = NVSHMEM_TEAM_WORLD;
  constexpr size_t kMostInts = 1 << 20;
  const int me = nvshmem_my_pe();
  int* const to = static_cast<int*>(nvshmem_calloc(2 * kMostInts + 8, sizeof(int)));
  int* const from = to + kMostInts;
  const auto allreduce = [&](warpshmem_type_t type, warpshmem_op_t op) {
    return warpshmem_allreduce_on_stream(kTeam, to, from, count, type, op, nullptr);
  };
  // PE 1 expects `from_first` rows from PE 0, which sends it one.
  const auto alltoallv = [&](int64_t from_first) {
    const int64_t counts[] = {1, 1, me == 1 ? from_first : 1, 1};
    auto* const table = reinterpret_cast<int64_t*>(from + kMostInts);
    write(table, counts, sizeof counts);
    const warpshmem_slices_t sent = {table, nullptr, 4};
    const warpshmem_slices_t received = {table + 2, nullptr, 4};
    return warpshmem_alltoallv_on_stream(kTeam, to, &received, from, &sent, count, WARPSHMEM_INT32,
                                         nullptr);
  };
  const std::map<std::string, std::function<int()>> calls = {
      {"count",
       [&] {
         const size_t own = count + me * (count / 8);
         return nvshmemx_int_sum_reduce_on_stream(kTeam, to, to, own, nullptr);
       }},
      {"zero_count",
       [&] { return nvshmemx_int_sum_reduce_on_stream(kTeam, to, from, me * count, nullptr); }},
      {"type",
       [&] { return allreduce(me == 0 ? WARPSHMEM_INT32 : WARPSHMEM_FLOAT32, WARPSHMEM_SUM); }},
      {"operator",
       [&] { return allreduce(WARPSHMEM_INT32, me == 0 ? WARPSHMEM_SUM : WARPSHMEM_MAX); }},
      {"root",
       [&] {
         return warpshmem_broadcast_on_stream(kTeam, to, from, count, WARPSHMEM_INT32, me, nullptr);
       }},
      {"call",
       [&] {
         if (me == 0) return allreduce(WARPSHMEM_INT32, WARPSHMEM_SUM);
         return warpshmem_allgather_on_stream(kTeam, to, from, count, WARPSHMEM_INT32, nullptr);
       }},
      {"length",
       [&] {
         if (me == 0)
           return warpshmem_send_on_stream(kTeam, from, count, WARPSHMEM_INT32, 1, nullptr);
         return warpshmem_recv_on_stream(kTeam, to, count + 1, WARPSHMEM_INT32, 0, nullptr);
       }},
      {"rows", [&] { return alltoallv(2); }},
      {"slice", [&] { return alltoallv(5); }}};
  return calls.at(name)();
}

/// Keeps the PE in the job and out of its collectives. A sender may have ended its own call before
/// the receiver finds the mistake.
inline void await_the_end(long* zero) { nvshmem_long_wait_until(zero, NVSHMEM_CMP_NE, 0); }
