// The kernels behind host and stream calls: thin shells around the operations that programs inline.
#include "runtime/engine/kernel_table.h"
#include "warpshmem/caller.h"
#include "warpshmem/transport/router.h"

#ifdef __CUDA_ARCH__
namespace warpshmem {
namespace {

using BlockMember = Member<Block, Router>;

__device__ Share grid_share() { return {blockIdx.x, gridDim.x}; }

__device__ void run_copy_kernel(const Router& /*router*/, const CopyWork& work) {
  const Span span = grid_share().of({0, work.bytes});
  copy<PlainAccess>(Block{}, static_cast<char*>(work.to) + span.offset,
                    static_cast<const char*>(work.from) + span.offset, span.bytes);
}

__device__ void run_request_kernel(const Router& router, const RequestWork& work) {
  const Proxy link(router.state(), work.pe, false);
  if (work.puts && !work.local_on_host) {
    link.put(Warp{}, work.remote, work.local, work.bytes, work.completion);
  } else if (Warp::rank() == 0) {
    link.by_reference(work.puts ? Proxy::Kind::put : Proxy::Kind::get, work.remote, work.local,
                      work.bytes, work.completion, work.local_on_host);
  }
  Warp::sync();
  if (work.signal.address != nullptr && Warp::rank() == 0) link.signal_after_put(work.signal);
}

__device__ void run_store_kernel(const Router& router, const StoreWork& work) {
  Caller<Thread, Router>({}, router).store(work.to, work.bits, work.width, work.target);
}

__device__ void run_strided_kernel(const Router& router, const StridedWork& work) {
  Strided part = work.strided;
  const Span elements = grid_share().of({0, part.extent.count});
  const auto skipped = static_cast<ptrdiff_t>(elements.offset * part.extent.width);
  part.destination = advance(part.destination, skipped * part.destination_stride);
  part.source = advance(part.source, skipped * part.source_stride);
  part.extent.count = elements.bytes;
  const Caller<Block, Router> caller({}, router);
  if (work.puts) {
    caller.put_strided(part, work.target);
  } else {
    caller.get_strided(part, work.target);
  }
}

// The stream, or else the proxy, keeps this behind earlier calls, so a signal needs no fence.
__device__ void run_atomic_kernel(const Router& router, const AtomicWork& work) {
  const uint64_t before = Caller<Thread, Router>({}, router).atomic(work.atomic, work.target);
  if (work.result != nullptr) *work.result = before;
}

__device__ void run_watch_kernel(const Router& router, const Watch& watch) {
  Caller<Thread, Router>({}, router).watch(watch);
}

__device__ void run_quiet_kernel(const Router& router, const QuietWork& /*work*/) {
  Caller<Thread, Router>({}, router).quiet();
}

__device__ void run_sync_kernel(const Router& router, const Collective& call) {
  run_sync(BlockMember({}, router, call.team), call);
}

__device__ void run_small_kernel(const Router& router, const Collective& call) {
  run_small(BlockMember({}, router, call.team), call);
}

__device__ void run_open_kernel(const Router& router, const Collective& call) {
  open_bulk(BlockMember({}, router, call.team), call);
}

/// Whether this block is the last of the grid to get here. If so, it has seen the others' stores,
/// and its next release covers them.
__device__ bool finishes_last(TeamBlock& team) {
  __syncthreads();
  bool is_last = false;
  if (threadIdx.x == 0) {
    __threadfence();
    is_last = atomicInc(&team.finished_blocks, gridDim.x - 1) == gridDim.x - 1;
    __threadfence();
  }
  return __syncthreads_or(static_cast<int>(is_last)) != 0;
}

/// A grid of several blocks follows the open kernel; a single block opens for itself.
__device__ void run_bulk_kernel(const Router& router, const Collective& call) {
  const BlockMember member({}, router, call.team);
  if (gridDim.x == 1) open_bulk(member, call);
  work_bulk(member, call, grid_share());
  if (gridDim.x == 1 || finishes_last(member.team)) close_bulk(member, call);
}

}  // namespace

#define WARPSHMEM_DEFINE_KERNEL(name, Work)                                           \
  extern "C" __global__ __launch_bounds__(kBulkThreads, 2) void warpshmem_##name(     \
      const __grid_constant__ DeviceState state, const __grid_constant__ Work work) { \
    run_##name##_kernel(Router(state), work);                                         \
  }
WARPSHMEM_KERNELS(WARPSHMEM_DEFINE_KERNEL)

}  // namespace warpshmem
#endif
