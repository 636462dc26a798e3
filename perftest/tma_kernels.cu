// `put` and `get` in blocks that give TMA scratch. NVSHMEM 3.4.5 has no calls for that.
#define WARPSHMEM_TMA
#include "perftest/loops.h"

namespace warpshmem::perf {

#ifdef WARPSHMEM_VERSION
namespace {

template <Operation operation, Scope scope>
__global__ void __launch_bounds__(kMostBlockThreads) smem_kernel(const Work work) {
  extern __shared__ __align__(128) char scratch[];
  nvshmemx_give_smem(scratch, nvshmemx_ask_smem(NVSHMEMX_SMEM_RECOMMENDED));
  __syncthreads();
  run_loop<operation, scope>(work, own_group<scope>());
  __syncthreads();
  nvshmemx_release_smem();
}

}  // namespace

void launch_with_smem(const Case& measured, const Work& work) {
  visit_kernel_scope(measured.scope, [&](auto constant) {
    constexpr Scope scope = decltype(constant)::value;
    const auto kernel = measured.operation == Operation::tma_put
                            ? smem_kernel<Operation::put, scope>
                            : smem_kernel<Operation::get, scope>;
    const int smem_bytes = nvshmemx_ask_smem(NVSHMEMX_SMEM_RECOMMENDED);
    kernel<<<measured.grid.blocks, measured.grid.threads, smem_bytes, work.stream>>>(work);
  });
}
#else
void launch_with_smem(const Case& /*measured*/, const Work& /*work*/) {}
#endif

}  // namespace warpshmem::perf
