// Calls by a Triton program. Every thread of the block runs a scalar statement, so a call that is
// meant for one thread must elect one, and every thread must then hold the same result.
#pragma once

#include "warpshmem/primitives/group.h"

/// The parameters of an entry for Triton, and their values. See warpshmem/api/word_calls.h.
#define WARPSHMEM_WORD_PARAMETERS                                                            \
  uint64_t w0, uint64_t w1, uint64_t w2, uint64_t w3, uint64_t w4, uint64_t w5, uint64_t w6, \
      uint64_t w7, uint64_t w8, uint64_t w9, uint64_t w10, uint64_t w11
#define WARPSHMEM_WORDS w0, w1, w2, w3, w4, w5, w6, w7, w8, w9, w10, w11

namespace warpshmem {

/// Who makes a call. python/warpshmem/triton.py has these values too.
enum class Callers : uint32_t {
  all,            ///< a call of block scope, or a query
  first,          ///< the first thread, between two barriers of the block
  first_for_all,  ///< the same, and all get its result
};

/// Synchronises the block, and gives every thread the first one's `value`.
///
/// Triton takes its own shared memory to start at offset 0, so we cannot have any. The value goes
/// through barriers that count votes instead: the first warp casts 0 to 31 for each five bits, and
/// 32 for the end.
__device__ __forceinline__ uint64_t from_first_thread(uint64_t value) {
  constexpr unsigned kBits = 5;
  constexpr unsigned kEnd = 1U << kBits;
  uint64_t rest = __shfl_sync(~0U, value, 0);
  uint64_t received = 0;
  WARPSHMEM_NO_UNROLL
  for (unsigned place = 0;; place += kBits, rest >>= kBits) {
    const unsigned votes = rest == 0 ? kEnd : static_cast<unsigned>(rest) % kEnd;
    const auto digit = static_cast<unsigned>(__syncthreads_count(threadIdx.x < votes ? 1 : 0));
    if (digit == kEnd) return received;
    received |= uint64_t{digit} << place;
  }
}

/// The barrier lets the caller act on what any thread has stored. True if this thread is to call.
__device__ __forceinline__ bool enter_call(Callers callers) {
  if (callers == Callers::all) return true;
  Block::sync();
  return threadIdx.x == 0;
}

/// The barrier holds the others until the call has returned, and passes on what a wait acquired.
__device__ __forceinline__ uint64_t leave_call(Callers callers, uint64_t result) {
  if (callers == Callers::all) return result;
  if (callers == Callers::first_for_all) return from_first_thread(result);
  Block::sync();
  return 0;
}

}  // namespace warpshmem
