#define WARPSHMEM_TMA
#include <nvshmemx.h>

#include "tests/conformance/gpu/kernels.h"

namespace conformance {
namespace {

constexpr char kUntouched = 0x3c;

__device__ void copy_plainly(char* to, const char* from, size_t bytes) {
  for (size_t i = threadIdx.x; i < bytes; i += blockDim.x) to[i] = from[i];
  __syncthreads();
}

__device__ void move_own_part(const TmaCopy& copy, char* local, char* remote) {
  const unsigned width = copy.scope == Scope::thread ? 1
                         : copy.scope == Scope::warp ? 32
                                                     : blockDim.x;
  const unsigned group = threadIdx.x / width;
  if (group >= copy.groups) return;
  char* const to = (copy.puts ? remote : local) + group * copy.bytes;
  const char* const from = (copy.puts ? local : remote) + group * copy.bytes;
  if (copy.scope == Scope::thread) {
    copy.puts ? nvshmem_putmem(to, from, copy.bytes, copy.pe)
              : nvshmem_getmem(to, from, copy.bytes, copy.pe);
  } else if (copy.scope == Scope::warp) {
    copy.puts ? nvshmemx_putmem_warp(to, from, copy.bytes, copy.pe)
              : nvshmemx_getmem_warp(to, from, copy.bytes, copy.pe);
  } else {
    copy.puts ? nvshmemx_putmem_block(to, from, copy.bytes, copy.pe)
              : nvshmemx_getmem_block(to, from, copy.bytes, copy.pe);
  }
}

__global__ void copy_with_tma_kernel(TmaCopy copy, TmaScratchUse* use) {
  extern __shared__ __align__(16) char shared[];
  const size_t given = nvshmemx_ask_smem(copy.amount);
  const size_t total = copy.groups * copy.bytes;
  char* const local = (copy.scratch != nullptr ? copy.scratch : shared + given) + copy.skew;
  for (size_t i = threadIdx.x; i < given; i += blockDim.x) shared[i] = kUntouched;
  __syncthreads();
  nvshmemx_give_smem(shared, given);
  if (copy.releases_first) nvshmemx_release_smem();
  const uint64_t first_barrier = *reinterpret_cast<volatile uint64_t*>(shared);

  // Before a get this leaves the old contents of its destination in L1.
  copy_plainly(local, copy.own, total);
  copy_plainly(copy.own, local, total);
  move_own_part(copy, local, copy.remote);
  __syncthreads();
  nvshmemx_release_smem();
  copy_plainly(copy.own, local, total);

  const size_t stages = nvshmemx_ask_smem(NVSHMEMX_SMEM_BARRIERS_ONLY);
  for (size_t i = stages + threadIdx.x; i < given; i += blockDim.x) {
    if (shared[i] != kUntouched) use->stages = true;
  }
  if (threadIdx.x != 0) return;
  use->barriers = first_barrier != *reinterpret_cast<volatile uint64_t*>(shared);
  nvshmem_quiet();
}

}  // namespace

decltype(kernels::copy_with_tma) kernels::copy_with_tma = copy_with_tma_kernel;

}  // namespace conformance
