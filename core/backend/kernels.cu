// The kernels behind host and stream calls: thin shells around the operations that programs inline.
#define WARPSHMEM_MORE_REGISTERS

#include "core/backend/kernel_table.h"
#include "warpshmem/api/caller.h"
#include "warpshmem/primitives/launch.h"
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
  const Link link = router.unmapped(work.target);
  if (work.local_on_host) {
    if (Block::rank() == 0) {
      link.proxy().by_reference(work.puts ? Proxy::Kind::put : Proxy::Kind::get, work.remote,
                                work.local, work.bytes, work.completion, true);
    }
  } else if (work.puts) {
    link.put(Block{}, work.remote, work.local, work.bytes, work.completion);
  } else {
    link.get(Block{}, work.local, work.remote, work.bytes, work.completion);
  }
  Block::sync();
  if (work.signal.address != nullptr && Block::rank() == 0) link.atomic(work.signal.after_puts());
}

__device__ void run_post_kernel(const Router& router, const PostWork& work) {
  ibgda::SendQueue(router.state().ibgda, work.pair).post(work.wqe, false);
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

__device__ void run_atomic_kernel(const Router& router, const AtomicWork& work) {
  const uint64_t before = Caller<Thread, Router>({}, router).atomic(work.atomic, work.target);
  if (work.result != nullptr) *work.result = before;
}

__device__ void run_wait_kernel(const Router& router, const WaitCondition& condition) {
  Caller<Thread, Router>({}, router).wait(condition);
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

__device__ void run_close_kernel(const Router& router, const Collective& call) {
  close_bulk(BlockMember({}, router, call.team), call);
}

__device__ void run_bulk_kernel(const Router& router, const Collective& call) {
  run_large(BlockMember({}, router, call.team), call);
}

__device__ BlockMember mapped_member(const Router& router, const SharedWork& work) {
  TeamShape shape = work.shape;
  shape.all_mapped = true;  // as a constant, it spares the code for other teams
  return {{}, router, team_state(router.state(), work.call.team), shape};
}

/// For mapped members and separate buffers. With no other algorithm in the kernel, its registers
/// hold twice the loads that alltoall_bulk() keeps in flight.
__device__ void run_alltoall_kernel(const Router& router, const SharedWork& work) {
  const BlockMember member = mapped_member(router, work);
  const Collective& call = work.call;
  const size_t bytes = call.bytes();
  sync_team(member);
  if (is_aborted(member)) return;
  WARPSHMEM_NO_UNROLL
  for (unsigned place = 1; place <= member.size(); ++place) {
    const unsigned rank = member.rank_after(place);
    router.mapped(member.pe(rank))
        .put(Block{}, call.to() + member.rank() * bytes, call.from() + rank * bytes, bytes,
             Completion::at_quiet);
  }
  close_bulk(member, call);
}

/// What follows a share is the one block that closes, so that may as well be waiting already.
__device__ BlockMember begin_share(const Router& router, const SharedWork& work) {
  admit_kernel_after();
  return mapped_member(router, work);
}

__device__ void run_move_share_kernel(const Router& router, const SharedWork& work) {
  const BlockMember member = begin_share(router, work);
  if (!is_aborted(member)) move_bulk(member, work.call, grid_share());
}

__device__ __forceinline__ void reduce_share(const BlockMember& member, Collective call,
                                             Reduction reduction) {
  call.reduction = reduction;
  reduce_bulk(member, call, grid_share());
}

template <ElementType Type>
__device__ __forceinline__ bool sum_share_of(const BlockMember& member, const Collective& call) {
  if (call.reduction.op != ReduceOp::sum || call.reduction.type != Type) return false;
  reduce_share(member, call, {ReduceOp::sum, Type});
  return true;
}

/// The commonest operators get loops of their own, with no choice left to make for each vector.
__device__ void run_reduce_share_kernel(const Router& router, const SharedWork& work) {
  const BlockMember member = begin_share(router, work);
  if (is_aborted(member) || sum_share_of<ElementType::f32>(member, work.call) ||
      sum_share_of<ElementType::f64>(member, work.call) ||
      sum_share_of<ElementType::f16>(member, work.call) ||
      sum_share_of<ElementType::bf16>(member, work.call)) {
    return;
  }
  reduce_share(member, work.call, work.call.reduction);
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
