// The kernels behind host and stream calls: thin shells around the operations that programs inline.
#define WARPSHMEM_MORE_REGISTERS

#include "core/backend/kernel_table.h"
#include "warpshmem/api/caller.h"
#include "warpshmem/primitives/launch.h"
#include "warpshmem/transport/router.h"

#ifdef __CUDA_ARCH__
namespace warpshmem {
namespace {

__device__ Span share_of_block(size_t count) { return Span{0, count}.part(blockIdx.x, gridDim.x); }

__device__ void run_copy_kernel(const Router& /*router*/, const CopyWork& work) {
  const Span span = share_of_block(work.bytes);
  copy<PlainAccess>(Block{}, static_cast<char*>(work.to) + span.offset,
                    static_cast<const char*>(work.from) + span.offset, span.bytes);
}

WARPSHMEM_INLINE LinkTransfer transfer_of(const RequestWork& work) {
  return {work.remote, work.local, work.bytes, work.puts};
}

WARPSHMEM_INLINE void signal_after_block(const Link& link, const RequestWork& work) {
  Block::sync();
  if (work.signal.address != nullptr && Block::rank() == 0) link.atomic(work.signal.after_puts());
}

__device__ void run_request_kernel(const Router& router, const RequestWork& work) {
  const Link link = router.unmapped(work.target);
  if (work.local_on_host) {
    if (Block::rank() == 0) {
      link.proxy().by_reference(work.puts ? Proxy::Kind::put : Proxy::Kind::get, work.remote,
                                work.local, work.bytes, work.completion, true);
    }
  } else {
    transfer_of(work).run(Block{}, link, work.completion);
  }
  signal_after_block(link, work);
}

// A graph may outlast a registration, so the kernel looks for one itself.
__device__ void run_bounced_kernel(const Router& router, const BouncedWork& bounced) {
  const RequestWork& work = bounced.request;
  const Link link = router.unmapped(work.target);
  if (Block::any(link.registration_of(work.local, work.bytes) == nullptr)) {
    move_through_slot(Warp{}, link, transfer_of(work), *bounced.buffer,
                      Block::rank() / kWarpThreads, router.state().abort_flag);
  } else if (Block::rank() == 0) {
    transfer_of(work).run(Thread{}, link, work.completion);
  }
  signal_after_block(link, work);
}

__device__ void run_post_kernel(const Router& router, const PostWork& work) {
  ibgda::SendQueue(router.state().ibgda, work.pair).post(work.wqe, false);
}

__device__ void run_store_kernel(const Router& router, const StoreWork& work) {
  Caller<Thread, Router>({}, router).store(work.to, work.bits, work.width, work.target);
}

__device__ void run_strided_kernel(const Router& router, const StridedWork& work) {
  Strided part = work.strided;
  const Span elements = share_of_block(part.extent.count);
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

__device__ void run_atomic_kernel(const Router& router, const AtomicWork& work) {
  if (has_given_up(router.state().abort_flag)) return;  // a signal would vouch for undefined data
  const uint64_t before = Caller<Thread, Router>({}, router).atomic(work.atomic, work.target);
  if (work.result != nullptr) *work.result = before;
}

__device__ void run_wait_kernel(const Router& router, const WaitCondition& condition) {
  Caller<Thread, Router>({}, router).wait(condition);
}

__device__ void run_quiet_kernel(const Router& router, const QuietWork& /*work*/) {
  Caller<Thread, Router>({}, router).quiet();
}

}  // namespace

#define WARPSHMEM_DEFINE_KERNEL(name, Work)                                           \
  extern "C" __global__ __launch_bounds__(kBulkThreads, 2) void warpshmem_##name(     \
      const __grid_constant__ Work work, const __grid_constant__ DeviceState state) { \
    await_kernel_before();                                                            \
    run_##name##_kernel(Router(state), work);                                         \
  }
WARPSHMEM_KERNELS(WARPSHMEM_DEFINE_KERNEL)

}  // namespace warpshmem
#endif
