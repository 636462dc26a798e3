// The kernels of host and stream calls on windows. One build serves jobs with and without an abort
// flag.
#define WARPSHMEM_MORE_REGISTERS
#define WARPSHMEM_ABORTABLE_WAITS

#include "core/backend/window_work.h"
#include "warpshmem/primitives/launch.h"

#ifdef __CUDA_ARCH__
namespace warpshmem {

extern "C" __global__ __launch_bounds__(kBulkThreads, 1) void warpshmem_pages(
    const __grid_constant__ PagesWork work, const __grid_constant__ DeviceState state) {
  await_kernel_before();
  const unsigned warps = blockDim.x / kWarpThreads;
  run_pages(LibraryBlock{}, Warp{},
            {blockIdx.x * warps + threadIdx.x / kWarpThreads, gridDim.x * warps}, state, work);
}

extern "C" __global__ void warpshmem_part_signal(const __grid_constant__ WindowSignalWork work,
                                                 const __grid_constant__ DeviceState state) {
  await_kernel_before();
  run_window_signal(state, work);
}

}  // namespace warpshmem
#endif
