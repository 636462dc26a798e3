// One timed batch of calls, and the two places that issue it.
#pragma once

#include <cstddef>
#include <cstdint>

#include "perftest/case.h"

struct CUstream_st;
namespace moe {
struct Exchange;
}

namespace warpshmem::perf {

/// What atomics find in their counters at first.
inline constexpr std::uint64_t kCounterStart = 0x0101010101010101;

/// From one SM, an atomic takes over half as long again at some addresses as at others. So a lone
/// thread's fetching atomics go round this many counters, this far apart.
inline constexpr unsigned kLoneCountersLog2 = 8;
inline constexpr std::size_t kLoneCounters = std::size_t{1} << kLoneCountersLog2;
inline constexpr std::size_t kLoneCounterPitch = 4096;

struct Work {
  char* destination = nullptr;
  const char* source = nullptr;
  std::uint64_t* signal = nullptr;
  std::size_t bytes = 0;
  int window = 1;
  int me = 0;
  int peer = 0;
  int iterations = 0;      ///< zero on a PE that only looks on
  std::uint64_t done = 0;  ///< iterations since the buffers were reset
  CUstream_st* stream = nullptr;
  const moe::Exchange* exchange = nullptr;  ///< in place of the buffers
};

/// Whether the library that this program is built against has the operation in that scope.
bool library_has(Operation operation, Scope scope);

/// For the host and stream scopes.
void issue_from_host(const Case& measured, const Work& work);

/// For the thread, warp and block scopes.
void launch_kernel(const Case& measured, const Work& work);
void launch_with_smem(const Case& measured, const Work& work);
void launch_plain(const Case& measured, const Work& work);
void launch_moe(Grid grid, const Work& work);

}  // namespace warpshmem::perf
