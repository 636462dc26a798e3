// A call of the API as plain data. Tests write calls; an executor per scope makes them through the
// real typed names. So the logic of a test exists once, whatever the type and the caller.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "tests/conformance/harness/names.h"

#ifdef __CUDACC__
#define HOST_DEVICE __host__ __device__
#else
#define HOST_DEVICE
#endif

namespace conformance {

enum class Scope : uint8_t { thread, warp, block, host, stream };

HOST_DEVICE constexpr bool on_device(Scope scope) { return scope <= Scope::block; }

// clang-format off
#define ENUMERATOR(unused, name, T) name##_,
enum class Element : uint8_t {
  TYPES_RMA(ENUMERATOR, ) bits8, bits16, bits32, bits64, bits128, mem, none
};
#undef ENUMERATOR

/// Families are contiguous, and reductions are in the order of `Operator`.
enum class Op : uint8_t {
  put, put_nbi, get, get_nbi, put_signal, put_signal_nbi, iput, iget,
  broadcast, fcollect, alltoall,
  and_reduce, or_reduce, xor_reduce, min_reduce, max_reduce, sum_reduce, prod_reduce,
  and_reducescatter, or_reducescatter, xor_reducescatter,
  min_reducescatter, max_reducescatter, sum_reducescatter, prod_reducescatter,
  barrier_all, barrier, sync_all, team_sync,
  flush, fence, quiet, p, g, signal_op, signal_fetch, signal_wait_until,
  atomic_inc, atomic_add, atomic_and, atomic_or, atomic_xor, atomic_set,
  atomic_fetch_inc, atomic_fetch_add, atomic_fetch_and, atomic_fetch_or, atomic_fetch_xor,
  atomic_swap, atomic_compare_swap, atomic_fetch,
  wait_until, wait_until_all, wait_until_any, wait_until_some,
  wait_until_all_vector, wait_until_any_vector, wait_until_some_vector,
  test, test_all, test_any, test_some, test_all_vector, test_any_vector, test_some_vector,
  // What a program does between its calls, without the library:
  local_copy,  ///< `count` bytes from `src` to `dst` by ordinary loads and stores
  pause,       ///< `count` microseconds
};
// clang-format on

HOST_DEVICE constexpr bool within(Op op, Op first, Op last) { return first <= op && op <= last; }
HOST_DEVICE constexpr bool is_get(Op op) {
  return op == Op::get || op == Op::get_nbi || op == Op::iget;
}

/// Memory that only a kernel can name. The executor moves the local buffer of a blocking `mem` copy
/// there for the time of the call, with its alignment and the bytes around it.
enum class Staging : uint8_t { none, shared, stack };
constexpr size_t kLongestStagedCopy = 400;

constexpr uint64_t kVoid = 0xBAD0'BAD0'BAD0'BAD0;        ///< the result of a call that has none
constexpr uint64_t kNoSuchName = 0xBAD1'BAD1'BAD1'BAD1;  ///< that of one the executor lacks

constexpr int kNoChannel = -1;

/// Values of every type travel as their bits, extended with zeros.
struct Call {
  Op op = Op::quiet;
  Element element = Element::none;
  Staging staging = Staging::none;
  int team = 0;
  void* dst = nullptr;        ///< also what an atomic or a wait acts on
  const void* src = nullptr;  ///< also the operands of a `_vector` wait
  ptrdiff_t dst_stride = 1;
  ptrdiff_t src_stride = 1;
  size_t count = 0;
  size_t* indices = nullptr;
  const int* status = nullptr;
  uint64_t* signal = nullptr;
  uint64_t condition = 0;
  uint64_t value = 0;
  int how = 0;               ///< an NVSHMEM_SIGNAL_ or NVSHMEM_CMP_ constant
  int pe = 0;                ///< the target, or the root
  int channel = kNoChannel;  ///< any other makes it the nvshmemx_qp_ call
  bool defers = false;       ///< a non-blocking `mem` put on a channel
  uint64_t result = kNoSuchName;
};

/// The calls of one caller (the host, a stream, a thread, a warp or a block), in order.
using Program = std::vector<Call>;

/// The extent of a block. Zero stands for the scope's usual one, which holds one caller.
struct Shape {
  unsigned x = 0, y = 1, z = 1;
};

}  // namespace conformance
