// The kernels of --validate. They run the device code that a program's own kernels inline.
#include "tools/doctor/validate/direct_calls.h"

#ifdef __CUDA_ARCH__
namespace warpshmem::doctor {
namespace {

constexpr unsigned kMostThreads = 128;

template <class Group>
__device__ void play(const Step& step, const DeviceState& state) {
  const unsigned thread = blockIdx.x * blockDim.x + threadIdx.x;
  DirectCalls<Group> calls(state);
  Actor<DirectCalls<Group>>(calls, step, thread / Group::size(),
                            gridDim.x * blockDim.x / Group::size(), step.arena->words.of_kernel)
      .play();
}

template <CallKind Kind, class Reducer = Copier>
__device__ __noinline__ void run_if_it_is(const Collective& call, const DeviceState& state) {
  if (call.kind != Kind) return;
  Caller<Block, Router>({}, Router(state)).collective(CollectiveOf<Kind, Reducer>{call});
}

}  // namespace

#define WARPSHMEM_KERNEL(name, Work)                                                 \
  extern "C" __global__ __launch_bounds__(kMostThreads) void warpshmem_check_##name( \
      const __grid_constant__ Work work, const __grid_constant__ DeviceState state)

// A build that no GPU runs compiles only a sample.
#ifdef WARPSHMEM_SAMPLE
WARPSHMEM_KERNEL(warp, Step) { play<Warp>(work, state); }
WARPSHMEM_KERNEL(collective, Collective) { run_if_it_is<CallKind::barrier>(work, state); }
#else
WARPSHMEM_KERNEL(thread, Step) { play<Thread>(work, state); }
WARPSHMEM_KERNEL(warp, Step) { play<Warp>(work, state); }
WARPSHMEM_KERNEL(block, Step) { play<Block>(work, state); }

WARPSHMEM_KERNEL(collective, Collective) {
  using Sum = Element<uint64_t>::Reducer;
  run_if_it_is<CallKind::sync>(work, state);
  run_if_it_is<CallKind::barrier>(work, state);
  run_if_it_is<CallKind::broadcast>(work, state);
  run_if_it_is<CallKind::fcollect>(work, state);
  run_if_it_is<CallKind::alltoall>(work, state);
  run_if_it_is<CallKind::reduce, Sum>(work, state);
  run_if_it_is<CallKind::reduce_scatter, Sum>(work, state);
}
#endif

}  // namespace warpshmem::doctor
#endif
