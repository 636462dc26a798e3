// The kernels of host and stream collectives. One build serves jobs with and without an abort flag.
#define WARPSHMEM_MORE_REGISTERS
#define WARPSHMEM_ABORTABLE_WAITS

#include "core/backend/kernel_table.h"
#include "core/collectives/run_work.h"
#include "warpshmem/primitives/launch.h"
#include "warpshmem/transport/router.h"

#ifdef __CUDA_ARCH__
namespace warpshmem {
namespace {

using Runner = WorkRunner<LibraryBlock, Router>;

__device__ __forceinline__ Runner runner_for(const CollectiveWork& work, const DeviceState& state) {
  return {{}, Router(state), work, {blockIdx.x, gridDim.x}};
}

/// A copy in shared memory, since every acquire empties the L1 cache. The tree never changes, so
/// the copy can be made while the kernel before ends.
__device__ __forceinline__ const Tree& copy_of(const Tree& tree) {
  __shared__ Vector copy[sizeof(Tree) / sizeof(Vector)];
  for_each_vector(LibraryBlock{}, sizeof(Tree), [&](unsigned offset) {
    copy[offset / sizeof(Vector)] = PlainAccess::load(advance(&tree, offset));
  });
  LibraryBlock::sync();
  return *reinterpret_cast<const Tree*>(copy);
}

}  // namespace

#define WARPSHMEM_KERNEL(name, Work)                                              \
  extern "C" __global__ __launch_bounds__(kBulkThreads, 1) void warpshmem_##name( \
      const __grid_constant__ Work work, const __grid_constant__ DeviceState state)

WARPSHMEM_KERNEL(sync, CollectiveWork) {
  await_kernel_before();
  runner_for(work, state).sync();
}

WARPSHMEM_KERNEL(sweep, CollectiveWork) {
  const Runner runner = runner_for(work, state);
  const Tree& tree = copy_of(runner.tree());
  await_kernel_before();
  runner.sweep(tree);
}

WARPSHMEM_KERNEL(messages, MessageWork) {
  await_kernel_before();
  runner_for(work.common, state).messages(work);
}

#define WARPSHMEM_FLAT_KERNELS(name, Call)         \
  WARPSHMEM_KERNEL(ll_##name, CollectiveWork) {    \
    await_kernel_before();                         \
    runner_for(work, state).ll(Call{work.call});   \
  }                                                \
  WARPSHMEM_KERNEL(bulk_##name, CollectiveWork) {  \
    await_kernel_before();                         \
    runner_for(work, state).bulk(Call{work.call}); \
  }
WARPSHMEM_FLAT_CALLS(WARPSHMEM_FLAT_KERNELS)

}  // namespace warpshmem
#endif
