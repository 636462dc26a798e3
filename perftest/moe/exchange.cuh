// The all-to-all traffic of a mixture-of-experts layer. `dispatch` sends each token to the experts
// that it chose, and `combine` brings their answers home and mixes them. Neither needs the host, so
// both can be replayed from a graph. It uses only calls that NVSHMEM has too.
#pragma once

#include <cuda_bf16.h>
#include <nvshmem.h>
#include <nvshmemx.h>

#include <cstdint>

namespace moe {

constexpr int kTopK = 8;
constexpr int kNoExpert = -1;
constexpr int kMostExperts = 1024;
constexpr int kWarpThreads = 32;

struct alignas(16) Pack {
  static constexpr int kValues = 8;
  __nv_bfloat16 values[kValues];
};

/// Expert e lives on PE e / local_experts. A PE has one inbox for each of its experts and each
/// sender, so it has as many inboxes as the job has experts.
struct Exchange {
  int tokens;  ///< on each PE
  int packs;   ///< in a token's row
  int local_experts;
  int me;
  int pes;

  // Symmetric. A choice is an index token * kTopK + k.
  Pack* input;         ///< [token]
  Pack* inboxes;       ///< [inbox][slot]
  int* origins;        ///< [inbox][slot]: the sender's choice
  uint64_t* counts;    ///< [inbox]: the round in the high half, the number of rows in the low
  Pack* answers;       ///< [choice]
  uint64_t* answered;  ///< [PE]: the last round whose answers it has delivered

  // Local.
  int* experts;    ///< [choice]: different ones for one token, or kNoExpert
  float* weights;  ///< [choice]
  Pack* output;    ///< [token]
  unsigned* sent;  ///< [expert]
  unsigned* finished_blocks;
  uint64_t* round;

  __host__ __device__ int all_experts() const { return local_experts * pes; }
  __host__ __device__ size_t row_bytes() const { return packs * sizeof(Pack); }
  __device__ Pack* row(Pack* rows, int index) const { return rows + size_t{1} * index * packs; }
};

__device__ inline int warp_index() {
  return (blockIdx.x * blockDim.x + threadIdx.x) / kWarpThreads;
}
__device__ inline int warp_count() { return gridDim.x * blockDim.x / kWarpThreads; }

/// True in the block that gets here last. Its fence then covers the puts of the whole grid.
__device__ inline bool is_last_block(const Exchange& x) {
  __syncthreads();
  bool is_last = false;
  if (threadIdx.x == 0) {
    __threadfence();
    is_last = atomicInc(x.finished_blocks, gridDim.x - 1) == gridDim.x - 1;
    __threadfence();
  }
  return __syncthreads_or(is_last) != 0;
}

/// Waits for this round's rows, and calls `visit(inbox, slot)` for each in one warp of the grid.
template <class Visit>
__device__ void for_each_arrival(const Exchange& x, Visit visit) {
  __shared__ int rows[kMostExperts];
  for (int inbox = threadIdx.x; inbox < x.all_experts(); inbox += blockDim.x) {
    rows[inbox] = static_cast<int>(static_cast<uint32_t>(
        nvshmem_signal_wait_until(x.counts + inbox, NVSHMEM_CMP_GE, *x.round << 32)));
  }
  __syncthreads();
  // Warps take rows in turn across inboxes, so a popular expert does not overload a few of them.
  int slot = warp_index();
  for (int inbox = 0; inbox < x.all_experts(); slot -= rows[inbox++]) {
    for (; slot < rows[inbox]; slot += warp_count()) visit(inbox, slot);
  }
}

/// A peer's inboxes are free, since it has answered the last round.
static __global__ void __launch_bounds__(1024) dispatch(const Exchange x) {
  const int choices = x.tokens * kTopK;
  const uint64_t round = *x.round + 1;
  // Each lane finds a slot for one of the warp's choices, so that they wait for memory together.
  for (int first = warp_index(); first < choices; first += kWarpThreads * warp_count()) {
    const int choice = first + static_cast<int>(threadIdx.x % kWarpThreads) * warp_count();
    const int expert = choice < choices ? x.experts[choice] : kNoExpert;
    const int pe = expert / x.local_experts;
    int place = (expert % x.local_experts * x.pes + x.me) * x.tokens;
    if (expert != kNoExpert) {
      place += static_cast<int>(atomicAdd(x.sent + expert, 1));
      nvshmem_int_p(x.origins + place, choice, pe);
    }
    for (unsigned lanes = __ballot_sync(~0U, expert != kNoExpert); lanes != 0; lanes &= lanes - 1) {
      const auto next = [&](int own) { return __shfl_sync(~0U, own, __ffs(lanes) - 1); };
      nvshmemx_putmem_nbi_warp(x.row(x.inboxes, next(place)), x.row(x.input, next(choice) / kTopK),
                               x.row_bytes(), next(pe));
    }
  }

  if (!is_last_block(x)) return;
  if (threadIdx.x == 0) *x.round = round;
  if (threadIdx.x < x.all_experts()) nvshmem_fence();
  for (int expert = threadIdx.x; expert < x.all_experts(); expert += blockDim.x) {
    nvshmemx_signal_op(x.counts + expert % x.local_experts * x.pes + x.me,
                       round << 32 | atomicExch(x.sent + expert, 0), NVSHMEM_SIGNAL_SET,
                       expert / x.local_experts);
  }
}

__device__ inline Pack mix(const Exchange& x, int token, int pack) {
  // All the loads come first, so that they are in flight together.
  int4 answers[kTopK];
  for (int k = 0; k < kTopK; ++k) {
    answers[k] = __ldcg(reinterpret_cast<const int4*>(x.row(x.answers, token * kTopK + k) + pack));
  }
  float sums[Pack::kValues] = {};
  for (int k = 0; k < kTopK; ++k) {
    if (x.experts[token * kTopK + k] == kNoExpert) continue;
    const float weight = x.weights[token * kTopK + k];
    Pack answer;
    memcpy(static_cast<void*>(&answer), &answers[k], sizeof answer);
    for (int i = 0; i < Pack::kValues; ++i) {
      sums[i] = fmaf(weight, __bfloat162float(answer.values[i]), sums[i]);
    }
  }
  Pack mixed;
  for (int i = 0; i < Pack::kValues; ++i) mixed.values[i] = __float2bfloat16(sums[i]);
  return mixed;
}

/// Its blocks wait for each other by way of the peers, so all must fit on the GPU at once.
static __global__ void __launch_bounds__(1024) combine(const Exchange x) {
  for_each_arrival(x, [&](int inbox, int slot) {
    const int place = inbox * x.tokens + slot;
    nvshmemx_putmem_nbi_warp(x.row(x.answers, x.origins[place]), x.row(x.inboxes, place),
                             x.row_bytes(), inbox % x.pes);
  });
  if (is_last_block(x) && threadIdx.x < x.pes) {
    nvshmem_fence();
    for (int pe = threadIdx.x; pe < x.pes; pe += blockDim.x) {
      nvshmemx_signal_op(x.answered + x.me, *x.round, NVSHMEM_SIGNAL_SET, pe);
    }
  }

  for (int pe = threadIdx.x; pe < x.pes; pe += blockDim.x) {
    nvshmem_signal_wait_until(x.answered + pe, NVSHMEM_CMP_GE, *x.round);
  }
  __syncthreads();
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < x.tokens * x.packs;
       i += gridDim.x * blockDim.x) {
    x.output[i] = mix(x, i / x.packs, i % x.packs);
  }
}

}  // namespace moe
