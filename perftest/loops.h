// The measured loops, written once. nvcc compiles them for the thread, warp and block scopes, and
// the host compiler for the host and stream scopes.
#pragma once

#include <nvshmem.h>
#include <nvshmemx.h>

#include <type_traits>
#include <utility>

#include "perftest/pattern.h"
#include "perftest/work.h"

// PERF_CALL(name, ...) is the variant of nvshmem_name for the `scope` and `work` in sight.
#ifdef __CUDACC__
#define PERF_CALLER __device__ __forceinline__
#define PERF_ROLLED _Pragma("unroll 1")
#define PERF_ON_STREAM(name, ...) static_assert(scope != Scope::stream)
#define PERF_CALL(name, ...)                   \
  if constexpr (scope == Scope::block) {       \
    nvshmemx_##name##_block(__VA_ARGS__);      \
  } else if constexpr (scope == Scope::warp) { \
    nvshmemx_##name##_warp(__VA_ARGS__);       \
  } else                                       \
    nvshmem_##name(__VA_ARGS__)
#else
#define PERF_CALLER inline
#define PERF_ROLLED
#define PERF_ON_STREAM(name, ...) \
  nvshmemx_##name##_on_stream(__VA_ARGS__ __VA_OPT__(, ) work.stream)
#define PERF_CALL(name, ...)              \
  if constexpr (scope == Scope::stream) { \
    PERF_ON_STREAM(name, __VA_ARGS__);    \
  } else                                  \
    nvshmem_##name(__VA_ARGS__)
#endif

#if !defined(__CUDACC__) && !defined(WARPSHMEM_VERSION)
// NVSHMEM has none of these in host scope, and only discarded branches name them.
void nvshmem_putmem_signal_nbi(...);
void nvshmem_signal_wait_until(...);
#endif

namespace warpshmem::perf {

/// The calling thread, warp or block among those of its grid.
struct Group {
  std::size_t index = 0;
  std::size_t count = 1;
  bool leader = true;
};

#ifdef __CUDACC__
template <Scope scope>
PERF_CALLER unsigned group_width() {
  return scope == Scope::block ? blockDim.x : scope == Scope::warp ? kWarpThreads : 1;
}

template <Scope scope>
PERF_CALLER Group own_group() {
  const unsigned width = group_width<scope>();
  const std::size_t per_block = blockDim.x / width;
  return {blockIdx.x * per_block + threadIdx.x / width, gridDim.x * per_block,
          threadIdx.x % width == 0};
}
#endif

template <Scope scope>
PERF_CALLER void synchronise_group() {
#ifdef __CUDACC__
  if constexpr (scope == Scope::block) __syncthreads();
  if constexpr (scope == Scope::warp) __syncwarp();
#endif
}

template <Scope scope>
PERF_CALLER void quiet([[maybe_unused]] const Work& work, [[maybe_unused]] Group group) {
  if constexpr (scope == Scope::stream) {
    PERF_ON_STREAM(quiet, );
  } else {
    synchronise_group<scope>();
    if (group.leader) nvshmem_quiet();
    synchronise_group<scope>();
  }
}

template <Operation operation, Scope scope>
PERF_CALLER void move_slot(const Work& work, std::size_t slot) {
  constexpr bool puts = operation == Operation::put || operation == Operation::ordinary_put ||
                        operation == Operation::random_put;
  if constexpr (puts || operation == Operation::get || operation == Operation::ordinary_get) {
    char* const to = work.destination + slot * work.bytes;
    const char* const from = work.source + slot * work.bytes;
    if constexpr (scope == Scope::stream && puts) {
      PERF_ON_STREAM(putmem, to, from, work.bytes, work.peer);
    } else if constexpr (scope == Scope::stream) {
      PERF_ON_STREAM(getmem, to, from, work.bytes, work.peer);
    } else if constexpr (puts) {
      PERF_CALL(putmem_nbi, to, from, work.bytes, work.peer);
    } else {
      PERF_CALL(getmem_nbi, to, from, work.bytes, work.peer);
    }
  } else if constexpr (operation == Operation::put_signal) {
    PERF_CALL(putmem_signal_nbi, work.destination + slot * work.bytes,
              work.source + slot * work.bytes, work.bytes, work.signal, 1, NVSHMEM_SIGNAL_ADD,
              work.peer);
  } else if constexpr (operation == Operation::iput || operation == Operation::iget) {
    char* const to = work.destination + slot * work.bytes * kStride;
    const char* const from = work.source + slot * work.bytes * kStride;
    if constexpr (operation == Operation::iput) {
      PERF_CALL(iput64, to, from, kStride, kStride, work.bytes / 8, work.peer);
    } else {
      PERF_CALL(iget64, to, from, kStride, kStride, work.bytes / 8, work.peer);
    }
  } else if constexpr (operation == Operation::p) {
    nvshmem_int_p(reinterpret_cast<int*>(work.destination) + slot,
                  static_cast<int>(source_word(work.me, slot)), work.peer);
  } else if constexpr (operation == Operation::random_p) {
    const std::size_t element = slot * kStride;
    const std::uint64_t value = source_word(work.me, 2 * element) |
                                std::uint64_t{source_word(work.me, 2 * element + 1)} << 32;
    nvshmem_uint64_p(reinterpret_cast<std::uint64_t*>(work.destination) + element, value,
                     work.peer);
  } else if constexpr (operation == Operation::g) {
    reinterpret_cast<int*>(work.destination)[slot] =
        nvshmem_int_g(reinterpret_cast<const int*>(work.source) + slot, work.peer);
  } else {
    static_assert(operation == Operation::atomic_add);
    nvshmem_uint64_atomic_add(reinterpret_cast<std::uint64_t*>(work.destination) + slot, 1,
                              work.peer);
  }
}

/// An iteration is a window of calls and a quiet. A stream keeps its calls apart by itself, so it
/// gets one quiet at the end.
template <Operation operation, Scope scope>
PERF_CALLER void one_sided_loop(const Work& work, Group group) {
  constexpr bool needs_quiet = operation != Operation::g && operation != Operation::iget;
  constexpr bool is_random = operation == Operation::random_put || operation == Operation::random_p;
  PERF_ROLLED
  for (int i = 0; i < work.iterations; ++i) {
    std::size_t slot = group.index;
    PERF_ROLLED
    for (int call = 0; call < work.window; ++call, slot += group.count) {
      move_slot<operation, scope>(work,
                                  is_random ? shuffled(slot, group.count * work.window) : slot);
    }
    if constexpr (needs_quiet && scope != Scope::stream) quiet<scope>(work, group);
  }
  if constexpr (needs_quiet && scope == Scope::stream) quiet<scope>(work, group);
}

/// Each call takes its operand from the last one's result, so calls cannot overlap, and a wrong
/// result leaves the counter short.
template <Operation operation>
PERF_CALLER void fetching_loop(const Work& work, Group group) {
  const unsigned counters_log2 = group.count == 1 ? kLoneCountersLog2 : 0;
  const unsigned last_counter = (1U << counters_log2) - 1;
  char* const first = work.destination + group.index * sizeof(std::uint64_t);
  std::uint64_t fetched = 0;
  std::uint64_t expected = 0;
  PERF_ROLLED
  for (std::uint64_t call = work.done; call < work.done + work.iterations; ++call) {
    auto* const counter =
        reinterpret_cast<std::uint64_t*>(first + (call & last_counter) * kLoneCounterPitch);
    const std::uint64_t held = kCounterStart + (call >> counters_log2);
    const std::uint64_t step = fetched == expected ? 1 : 0;
    if constexpr (operation == Operation::fetch_add) {
      fetched = nvshmem_uint64_atomic_fetch_add(counter, step, work.peer);
    } else {
      fetched = nvshmem_uint64_atomic_compare_swap(counter, held, held + step, work.peer);
    }
    expected = held;
  }
}

template <Scope scope>
PERF_CALLER void await_signal(const Work& work, [[maybe_unused]] Group group, std::uint64_t round) {
  if constexpr (scope == Scope::stream) {
    PERF_ON_STREAM(signal_wait_until, work.signal, NVSHMEM_CMP_GE, round);
  } else {
    if (group.leader) nvshmem_signal_wait_until(work.signal, NVSHMEM_CMP_GE, round);
    synchronise_group<scope>();
  }
}

/// An iteration is a round trip that PE 0 starts.
template <Scope scope>
PERF_CALLER void ping_pong_loop(const Work& work, Group group) {
  PERF_ROLLED
  for (std::uint64_t round = work.done + 1; round <= work.done + work.iterations; ++round) {
    if (work.me != 0) await_signal<scope>(work, group, round);
    PERF_CALL(putmem_signal_nbi, work.destination, work.source, work.bytes, work.signal, round,
              NVSHMEM_SIGNAL_SET, work.peer);
    if (work.me == 0) await_signal<scope>(work, group, round);
  }
  quiet<scope>(work, group);
}

template <Operation operation, Scope scope>
PERF_CALLER void collective_loop(const Work& work) {
  [[maybe_unused]] auto* const to = reinterpret_cast<float*>(work.destination);
  [[maybe_unused]] const auto* const from = reinterpret_cast<const float*>(work.source);
  [[maybe_unused]] const std::size_t count = work.bytes / sizeof(float);
  PERF_ROLLED
  for (int i = 0; i < work.iterations; ++i) {
    if constexpr (operation == Operation::barrier) {
      PERF_CALL(barrier_all, );
    } else if constexpr (operation == Operation::sync) {
      PERF_CALL(sync_all, );
    } else if constexpr (operation == Operation::broadcast) {
      PERF_CALL(float_broadcast, NVSHMEM_TEAM_WORLD, to, from, count, 0);
    } else if constexpr (operation == Operation::fcollect) {
      PERF_CALL(float_fcollect, NVSHMEM_TEAM_WORLD, to, from, count);
    } else if constexpr (operation == Operation::alltoall) {
      PERF_CALL(float_alltoall, NVSHMEM_TEAM_WORLD, to, from, count);
    } else if constexpr (operation == Operation::reduce) {
      PERF_CALL(float_sum_reduce, NVSHMEM_TEAM_WORLD, to, from, count);
    } else {
      static_assert(operation == Operation::reducescatter);
      PERF_CALL(float_sum_reducescatter, NVSHMEM_TEAM_WORLD, to, from, count);
    }
  }
}

template <Operation operation>
inline constexpr Callers kCallersOf = info(operation).callers;

template <Operation operation, Scope scope>
PERF_CALLER void run_loop(const Work& work, [[maybe_unused]] Group group) {
  if constexpr (kCallersOf<operation> == Callers::all) {
    collective_loop<operation, scope>(work);
  } else if constexpr (operation == Operation::ping_pong) {
    ping_pong_loop<scope>(work, group);
  } else if constexpr (operation == Operation::fetch_add || operation == Operation::compare_swap) {
    fetching_loop<operation>(work, group);
  } else {
    one_sided_loop<operation, scope>(work, group);
  }
}

template <class Visitor, std::size_t... index>
void visit_operation(Operation operation, Visitor visitor, std::index_sequence<index...>) {
  const auto visit_if_same = [&](auto constant) {
    if (operation == constant) visitor(constant);
  };
  (visit_if_same(std::integral_constant<Operation, static_cast<Operation>(index)>{}), ...);
}

/// Calls `visitor` with `operation` as a std::integral_constant.
template <class Visitor>
void visit_operation(Operation operation, Visitor visitor) {
  visit_operation(operation, visitor, std::make_index_sequence<kOperations.size()>{});
}

/// The same for the thread, warp or block scope.
template <class Visitor>
void visit_kernel_scope(Scope scope, Visitor visitor) {
  if (scope == Scope::thread) visitor(std::integral_constant<Scope, Scope::thread>{});
  if (scope == Scope::warp) visitor(std::integral_constant<Scope, Scope::warp>{});
  if (scope == Scope::block) visitor(std::integral_constant<Scope, Scope::block>{});
}

}  // namespace warpshmem::perf
