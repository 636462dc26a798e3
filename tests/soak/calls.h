// The soak's only call site for each operation, since nvcc spends seconds on every one.
#pragma once

#include <cstring>

#include "job.h"

#ifdef __CUDACC__
#define SOAK_CODE __device__ inline
#define SOAK_CALL_SITE static __device__ __noinline__
#define SOAK_NAMED(thread_name, group_stem, ...)       \
  if constexpr (Group::kScope == Scope::thread)        \
    return SOAK_APART(thread_name(__VA_ARGS__));       \
  else if constexpr (Group::kScope == Scope::warp)     \
    return SOAK_APART(group_stem##_warp(__VA_ARGS__)); \
  else                                                 \
    return SOAK_APART(group_stem##_block(__VA_ARGS__))
#else
#define SOAK_CODE inline
#define SOAK_CALL_SITE inline
#define SOAK_NAMED(thread_name, group_stem, ...) return thread_name(__VA_ARGS__)
#endif
#define SOAK_APART(call) apart([=] { return call; })
#define SOAK_BY_GROUP(name, ...) SOAK_NAMED(nvshmem_##name, nvshmemx_##name, __VA_ARGS__)
#define SOAK_QP_BY_GROUP(name, ...) SOAK_NAMED(name, name, __VA_ARGS__)

namespace soak {

#ifdef __CUDACC__
constexpr bool kIsCpu = false;
#else
constexpr bool kIsCpu = true;
#endif

/// One function for many calls would take nvcc far longer than a function for each.
template <class Call>
SOAK_CALL_SITE auto apart(Call call) {
  return call();
}

struct Thread {
  static constexpr Scope kScope = Scope::thread;
  static SOAK_CODE unsigned rank() { return 0; }
  static SOAK_CODE unsigned size() { return 1; }
  static SOAK_CODE void sync() {}
};

/// Gives the sum before.
SOAK_CODE uint64_t accumulate(uint64_t& sum, uint64_t more) {
#ifdef __CUDACC__
  return atomicAdd(reinterpret_cast<unsigned long long*>(&sum), more);
#else
  return (sum += more) - more;
#endif
}

SOAK_CALL_SITE void record(Common& local, const Mismatch& mismatch) {
  if (accumulate(local.tally.wrong, 1) == 0) local.first = mismatch;
}

struct Path {
  int pe;
  nvshmemx_qp_handle_t channel;
};

/// `count` elements of `width` bytes. Only strided calls have a width or a stride other than 1.
struct Shape {
  unsigned count, width = 1, local_stride = 1, remote_stride = 1;
};

struct Signal {
  uint64_t* word;
  uint64_t value;
  int op;
};

template <class Group>
SOAK_CALL_SITE void transfer(Kind kind, void* local, void* remote, Shape shape, Path path,
                             Signal signal = {}) {
  const int pe = path.pe;
  const nvshmemx_qp_handle_t channel = path.channel;
  uint64_t* const word = signal.word;
  const uint64_t value = signal.value;
  const int op = signal.op;
  const unsigned count = shape.count, near = shape.local_stride, far = shape.remote_stride;
  // clang-format off
  switch (kind) {
    case Kind::put: SOAK_BY_GROUP(putmem, remote, local, count, pe);
    case Kind::put_nbi: SOAK_BY_GROUP(putmem_nbi, remote, local, count, pe);
    case Kind::iput: SOAK_BY_GROUP(iput32, remote, local, far, near, count, pe);
    case Kind::qp_put: SOAK_QP_BY_GROUP(nvshmemx_qp_putmem, remote, local, count, pe, channel);
    case Kind::qp_put_deferred:
      SOAK_QP_BY_GROUP(warpshmem_qp_putmem_deferred, remote, local, count, pe, channel);
    case Kind::get: SOAK_BY_GROUP(getmem, local, remote, count, pe);
    case Kind::get_nbi: SOAK_BY_GROUP(getmem_nbi, local, remote, count, pe);
    case Kind::iget: SOAK_BY_GROUP(iget32, local, remote, near, far, count, pe);
    case Kind::qp_get: SOAK_QP_BY_GROUP(nvshmemx_qp_getmem, local, remote, count, pe, channel);
    case Kind::put_signal: SOAK_BY_GROUP(putmem_signal, remote, local, count, word, value, op, pe);
    case Kind::put_signal_nbi:
      SOAK_BY_GROUP(putmem_signal_nbi, remote, local, count, word, value, op, pe);
    default:
      SOAK_QP_BY_GROUP(nvshmemx_qp_putmem_signal, remote, local, count, word, value, op, pe,
                       channel);
  }
  // clang-format on
}

template <class To, class From>
SOAK_CODE To same_bits(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

/// The width of the type with which `on_word` makes the call.
SOAK_CODE unsigned width_of(Kind kind) {
  if (kind == Kind::qp_p) return 2;
  const bool is_narrow = kind == Kind::inc || between(kind, Kind::bit_and, Kind::bit_xor) ||
                         between(kind, Kind::compare_swap, Kind::fetch_xor) || kind == Kind::g;
  return is_narrow ? 4 : 8;
}

/// The calls of one thread. `extra` is the value to compare with, or the operator of a signal.
SOAK_CALL_SITE uint64_t on_word(Kind kind, void* address, uint64_t value, Path path,
                                unsigned extra = 0) {
  const int pe = path.pe;
  const nvshmemx_qp_handle_t channel = path.channel;
  auto* const wide = static_cast<uint64_t*>(address);
  auto* const narrow = static_cast<uint32_t*>(address);
  auto* const shortest = static_cast<uint16_t*>(address);
  auto* const real = static_cast<double*>(address);
  const auto low = static_cast<uint32_t>(value);
  const auto addend = same_bits<double>(value);
  const auto op = static_cast<int>(extra);
  // clang-format off
  switch (kind) {
    case Kind::p: SOAK_APART(nvshmem_uint64_p(wide, value, pe)); break;
    case Kind::qp_p:
      SOAK_APART(nvshmemx_qp_uint16_p(shortest, low & 0xffff, pe, channel));
      break;
    case Kind::add: SOAK_APART(nvshmem_uint64_atomic_add(wide, value, pe)); break;
    case Kind::inc: SOAK_APART(nvshmem_uint32_atomic_inc(narrow, pe)); break;
    case Kind::set: SOAK_APART(nvshmem_uint64_atomic_set(wide, value, pe)); break;
    case Kind::bit_and: SOAK_APART(nvshmem_uint32_atomic_and(narrow, low, pe)); break;
    case Kind::bit_or: SOAK_APART(nvshmem_uint32_atomic_or(narrow, low, pe)); break;
    case Kind::bit_xor: SOAK_APART(nvshmem_uint32_atomic_xor(narrow, low, pe)); break;
    case Kind::float_add: SOAK_APART(nvshmemx_double_atomic_add(real, addend, pe)); break;
    case Kind::qp_add:
      SOAK_APART(warpshmem_qp_uint64_atomic_add(wide, value, pe, channel)); break;
    case Kind::fetch_add: return SOAK_APART(nvshmem_uint64_atomic_fetch_add(wide, value, pe));
    case Kind::fetch_inc: return SOAK_APART(nvshmem_uint64_atomic_fetch_inc(wide, pe));
    case Kind::swap: return SOAK_APART(nvshmem_uint64_atomic_swap(wide, value, pe));
    case Kind::compare_swap:
      return SOAK_APART(nvshmem_uint32_atomic_compare_swap(narrow, extra, low, pe));
    case Kind::fetch_and: return SOAK_APART(nvshmem_uint32_atomic_fetch_and(narrow, low, pe));
    case Kind::fetch_or: return SOAK_APART(nvshmem_uint32_atomic_fetch_or(narrow, low, pe));
    case Kind::fetch_xor: return SOAK_APART(nvshmem_uint32_atomic_fetch_xor(narrow, low, pe));
    case Kind::float_fetch_add:
      return same_bits<uint64_t>(SOAK_APART(nvshmemx_double_atomic_fetch_add(real, addend, pe)));
    case Kind::fetch: return SOAK_APART(nvshmem_uint64_atomic_fetch(wide, pe));
    case Kind::g: return SOAK_APART(nvshmem_uint32_g(narrow, pe));
    case Kind::signal_op: SOAK_APART(nvshmemx_signal_op(wide, value, op, pe)); break;
    case Kind::qp_signal_op: SOAK_APART(nvshmemx_qp_signal_op(wide, value, op, pe, channel)); break;
    case Kind::signal_wait:
      return SOAK_APART(nvshmem_signal_wait_until(wide, NVSHMEM_CMP_GE, value));
    case Kind::wait_until:
      SOAK_APART(nvshmem_uint64_wait_until(wide, NVSHMEM_CMP_EQ, value)); break;
    case Kind::fence: SOAK_APART(nvshmem_fence()); break;
    case Kind::qp_fence: SOAK_APART(nvshmemx_qp_fence(pe, &channel, 1)); break;
    case Kind::qp_quiet: SOAK_APART(nvshmemx_qp_quiet(pe, &channel, 1)); break;
    default: SOAK_APART(nvshmem_quiet());
  }
  // clang-format on
  return 0;
}

}  // namespace soak
