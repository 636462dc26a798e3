// The kernel that runs programs. The including file defines SCOPE, and SCOPED_NAME to spell a name
// in that scope; a file for each scope lets the three compile side by side.
#pragma once

#include "tests/conformance/gpu/kernels.h"
#include "tests/conformance/harness/device_matrix.h"
#include "tests/conformance/harness/dispatch.h"

namespace conformance {
namespace {

constexpr Scope kScope = SCOPE;

/// The threads that make a call together.
struct Caller {
  unsigned index;  ///< among the grid's callers
  unsigned rank;
  unsigned size;

  __device__ Caller() {
    const unsigned threads = blockDim.x * blockDim.y * blockDim.z;
    const unsigned thread = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
    size = kScope == Scope::thread ? 1 : kScope == Scope::warp ? min(threads, 32U) : threads;
    rank = thread % size;
    index = (blockIdx.x * threads + thread) / size;
  }

  __device__ void sync() const {
    if (kScope == Scope::warp) __syncwarp();
    if (kScope == Scope::block) __syncthreads();
  }

  /// Goes from the end, where a put that is still under way has least likely arrived.
  __device__ void copy(void* dst, const void* src, size_t bytes) const {
    sync();
    for (size_t i = rank + 1; i <= bytes; i += size) {
      static_cast<char*>(dst)[bytes - i] = static_cast<const char*>(src)[bytes - i];
    }
    sync();
  }
};

// One function for all names would take the compiler far longer than a function for each.
template <class Function>
__device__ __noinline__ uint64_t out_of_line(Function function, const Call& call) {
  return function(call);
}

#define DEVICE_CASE(op, element, T, prefix, stem, arguments)                                      \
  case key(Op::op, Element::element):                                                             \
    if constexpr (in_device_matrix(SCOPE, Op::op, Element::element)) {                            \
      return out_of_line(                                                                         \
          [](const Call& call) { RETURN_RESULT(T, SCOPED_NAME(prefix, stem) arguments); }, what); \
    }                                                                                             \
    break;

/// What one thread does for its warp or block, in calls that have no warp or block scope.
__device__ uint64_t perform_as_leader(const Call& call) {
  const Arguments<uint64_t> a{call};
  switch (key(call.op, call.element)) {
    case key(Op::fence, Element::none):
      nvshmem_fence();
      return kVoid;
    case key(Op::quiet, Element::none):
      nvshmem_quiet();
      return kVoid;
    case key(Op::p, Element::uint64_):
      nvshmem_uint64_p ARGS_UPDATE;
      return kVoid;
    case key(Op::atomic_add, Element::uint64_):
      nvshmem_uint64_atomic_add ARGS_UPDATE;
      return kVoid;
    case key(Op::signal_op, Element::none):
      nvshmemx_signal_op(call.signal, call.value, call.how, call.pe);
      return kVoid;
    case key(Op::signal_wait_until, Element::none):
      return nvshmem_signal_wait_until(call.signal, call.how, call.value);
    case key(Op::pause, Element::none):
      for (size_t i = 0; i < call.count; ++i) __nanosleep(1000);
      return kVoid;
    default:
      return kNoSuchName;
  }
}

#define CHANNEL_CASE(op, element, T, invocation)                                        \
  case key(Op::op, Element::element):                                                   \
    if constexpr (in_channel_matrix(SCOPE, Op::op, Element::element)) {                 \
      return out_of_line([](const Call& call) { RETURN_RESULT(T, invocation); }, what); \
    }                                                                                   \
    break;
#define SCOPED_CHANNEL_CASE(op, element, T, prefix, stem, arguments) \
  CHANNEL_CASE(op, element, T, SCOPED_NAME(prefix, stem) arguments)
#define LEADER_CHANNEL_CASE(op, element, T, prefix, stem, arguments) \
  CHANNEL_CASE(op, element, T, prefix##_##stem arguments)

__device__ uint64_t perform_on_channel_as_leader(const Call& what) {
  switch (key(what.op, what.element)) {
    CHANNEL_NAMES_UP_TO_THREAD(LEADER_CHANNEL_CASE)
    default:
      break;
  }
  return kNoSuchName;
}

__device__ __noinline__ uint64_t perform_on_channel(const Caller& caller, const Call& what) {
  if (const Call& call = what; call.defers) return (DEFERRED_PUT ARGS_DEFERRED, kVoid);
  switch (key(what.op, what.element)) {
    CHANNEL_NAMES_UP_TO_GROUP(SCOPED_CHANNEL_CASE)
    default:
      break;
  }
  caller.sync();
  const uint64_t result = caller.rank == 0 ? perform_on_channel_as_leader(what) : kVoid;
  caller.sync();
  return result;
}

__device__ __noinline__ uint64_t perform(const Caller& caller, const Call& what) {
  if (what.channel != kNoChannel) return perform_on_channel(caller, what);
  switch (key(what.op, what.element)) {
    SCOPED_NAMES(DEVICE_CASE)
    case key(Op::local_copy, Element::none):
      caller.copy(what.dst, what.src, what.count);
      return kVoid;
    default:
      break;
  }
  caller.sync();
  const uint64_t result = caller.rank == 0 ? perform_as_leader(what) : kVoid;
  caller.sync();
  return result;
}

/// A block with a staged call holds one caller.
__device__ uint64_t perform_staged(const Caller& caller, Call call) {
  constexpr size_t kMargin = 16;
  constexpr size_t kRoom = kLongestStagedCopy + 3 * kMargin;
  __shared__ alignas(16) char shared[kRoom];
  alignas(16) char stack[kRoom];

  char* const home = static_cast<char*>(is_get(call.op) ? call.dst : const_cast<void*>(call.src));
  char* const staged = (call.staging == Staging::shared ? shared : stack) + kMargin +
                       reinterpret_cast<uintptr_t>(home) % 16;
  if (is_get(call.op)) {
    call.dst = staged;
  } else {
    call.src = staged;
  }
  caller.copy(staged - kMargin, home - kMargin, call.count + 2 * kMargin);
  const uint64_t result = perform(caller, call);
  caller.copy(home - kMargin, staged - kMargin, call.count + 2 * kMargin);
  return result;
}

__global__ void __launch_bounds__(1024) interpret(Call* calls, const size_t* starts, size_t count) {
  const Caller caller;
  if (caller.index >= count) return;
  for (size_t i = starts[caller.index]; i < starts[caller.index + 1]; ++i) {
    const Call call = calls[i];
    const uint64_t result =
        call.staging == Staging::none ? perform(caller, call) : perform_staged(caller, call);
    if (caller.rank == 0) calls[i].result = result;
  }
}

}  // namespace
}  // namespace conformance
