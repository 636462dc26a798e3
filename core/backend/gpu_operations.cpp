#include "core/backend/gpu_operations.h"

#include <bit>
#include <cstring>
#include <vector>

#include "core/backend/stream_scope.h"
#include "transports/proxy/rings.h"
#include "warpshmem/transport/batches.h"

namespace warpshmem {
namespace {

// Many short blocks: an SM that is shared, or far from its memory, just takes fewer of them.
constexpr unsigned kSharingThreads = 128;
constexpr std::size_t kBytesPerBlock = std::size_t{8} << 10;
constexpr std::size_t kMostBlocks = 1 << 16;

Grid grid_for(std::size_t bytes) {
  return {static_cast<unsigned>(smaller(divide_up(bytes, kBytesPerBlock), kMostBlocks)),
          kSharingThreads};
}

/// A thread for each vector of an LL call's share, or of the rows that RMSNorm takes, and a few
/// warps for a sync. A wide block has an SM's registers to itself, so crowded ones are half as
/// wide.
unsigned threads_for(const CollectiveWork& work) {
  const Plan& plan = work.plan;
  if (plan.algorithm == Algorithm::sync) return (work.shape.is_flat ? 1 : 4) * kWarpThreads;
  const unsigned most = plan.is_crowded ? kBulkThreads / 2 : kBulkThreads;
  if (plan.share_bytes == 0) return most;
  const std::size_t bytes = work.call.row_length != 0 ? plan.stripe_bytes : plan.share_bytes;
  const std::size_t warps = std::bit_ceil(divide_up(bytes, kWarpThreads * sizeof(Vector)));
  return static_cast<unsigned>(smaller<std::size_t>(warps * kWarpThreads, most));
}

void require_accessible(const Gpu& gpu, const void* address, const char* what) {
  if (address == nullptr || is_gpu_accessible(address)) return;
  gpu.require_reach(address);
  throw Error(Status::invalid_value, what, " at ", address,
              " is in plain host memory, which the GPU cannot use; allocate it with cudaMalloc or "
              "cudaMallocHost, or pass it to nvshmemx_buffer_register");
}

/// The host's view of words in GPU memory: a copy of the stretch around the last one read.
class Snapshot {
 public:
  Snapshot(HostStream& host, const WaitCondition& condition) : host_(host), condition_(condition) {}

  std::uint64_t read(std::size_t index, bool reloads) {
    const std::size_t offset = index * condition_.width;
    if (reloads || offset < start_ || offset >= start_ + copy_.size()) {
      start_ = offset / HostStream::kBounceBytes * HostStream::kBounceBytes;
      copy_.resize(smaller(condition_.count * condition_.width - start_, HostStream::kBounceBytes));
      host_.read(host_.handle(), copy_.data(), static_cast<const char*>(condition_.words) + start_,
                 copy_.size());
    }
    return PlainAccess::load(&copy_[offset - start_], condition_.width);
  }

 private:
  HostStream& host_;
  const WaitCondition& condition_;
  std::size_t start_ = 0;
  std::vector<char> copy_;
};

}  // namespace

GpuOperations::GpuOperations(const GpuParts& parts, bool orders_graphs)
    : gpu_(parts.gpu),
      host_(parts.host),
      kernels_(parts.kernels),
      heap_on_host_(parts.heap_on_host),
      orders_graphs_(orders_graphs),
      writes_64_bits_(gpu_.attribute(CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS) != 0),
      sets_by_kernel_(heap_on_host_ &&
                      gpu_.attribute(CU_DEVICE_ATTRIBUTE_HOST_NATIVE_ATOMIC_SUPPORTED) == 0),
      queued_(gpu_.context()),
      requests_(parts, state_),
      pages_(parts) {}

void GpuOperations::start(const DeviceState& state, const DeviceState& host_state) {
  state_ = state;
  host_state_ = host_state;
  team_orders_.resize(state.team_handles);
}

void GpuOperations::await_proxy() {
  router_.drain();
  proxy::await_published(state_.proxy, host_state_.abort_flag);
}

// The host can see what kernels have asked of the proxy, but not of a NIC.
void GpuOperations::settle() {
  if (gpu_.context().is_gone()) return await_proxy();
  if (router_.has_ibgda()) {
    quiet(host_.handle());
    finish({}, Completion::at_quiet);
  }
  quiet({});
}

void GpuOperations::stop() {
  if (queued_.await() && router_.has_ibgda()) settle();
  await_proxy();
}

void GpuOperations::finish(OptionalStream on_stream, Completion completion) {
  if (on_stream) return;
  if (completion == Completion::blocking) return HostStream::synchronize(host_.handle());
  ++calls_left_queued_;
}

void GpuOperations::transfer(OptionalStream on_stream, const CopyWork& work, const void* local) {
  if (work.bytes == 0) return;
  // CUDA makes the host wait for a copy from host memory to host memory.
  if (on_stream && heap_on_host_ && is_gpu_accessible(local)) {
    kernels_.copy.launch(*on_stream, grid_for(work.bytes), state_, work);
  } else if (!on_stream && work.bytes <= HostStream::kRelayBytes && gpu_.holds(work.from) &&
             gpu_.holds(work.to)) {
    host_.relay(work.to, work.from, work.bytes);
  } else {
    HostStream::copy(stream_of(on_stream), work.to, work.from, work.bytes);
  }
}

void GpuOperations::put(OptionalStream on_stream, void* to, const void* from, std::size_t bytes,
                        Target target, Completion completion) {
  put_signal(on_stream, to, from, bytes, {}, target, completion);
}

void GpuOperations::get(OptionalStream on_stream, void* to, const void* from, std::size_t bytes,
                        Target target, Completion completion) {
  const StreamScope scope(gpu_, on_stream);
  const Link link = router_.data(target);
  if (!link.is_p2p()) {
    return requests_.post(
        on_stream, link,
        {const_cast<void*>(from), to, bytes, target, false, false, completion, {}});
  }
  transfer(on_stream, {to, link.p2p().address_of(from), bytes}, to);
  finish(on_stream, completion);
}

/// With no address for the signal, it is a plain put.
void GpuOperations::put_signal(OptionalStream on_stream, void* to, const void* from,
                               std::size_t bytes, const Signal& signal, Target target,
                               Completion completion) {
  const StreamScope scope(gpu_, on_stream);
  const Link link = router_.data(target);
  if (!link.is_p2p()) {
    return requests_.post(
        on_stream, link,
        {to, const_cast<void*>(from), bytes, target, true, false, completion, signal});
  }
  transfer(on_stream, {link.p2p().address_of(to), from, bytes}, from);
  if (signal.address != nullptr) {
    finish(on_stream, Completion::at_quiet);
    atomic(on_stream, signal.as_atomic(), target);
  }
  finish(on_stream, completion);
}

void GpuOperations::put_strided(OptionalStream on_stream, const Strided& strided, Target target) {
  move_strided(on_stream, {strided, target, true});
}

void GpuOperations::get_strided(OptionalStream on_stream, const Strided& strided, Target target) {
  move_strided(on_stream, {strided, target, false});
}

void GpuOperations::move_strided(OptionalStream on_stream, const StridedWork& work) {
  const StreamScope scope(gpu_, on_stream);
  const Strided& strided = work.strided;
  if (strided.extent.count == 0) return;
  const Link link = router_.data(work.target);
  // The kernel's requests take other rings than the host's, so the two are kept apart.
  const bool changes_rings = !on_stream && !link.is_p2p();
  if (changes_rings) router_.drain();
  const void* const local = work.puts ? strided.source : strided.destination;
  if (!is_gpu_accessible(local)) {
    gpu_.require_reach(local);
    move_strided_by_bounce(stream_of(on_stream), work);
  } else {
    // A fence may lie between the host's put and an atomic, whose kernel ours must not overlap.
    Kernel<StridedWork> kernel = kernels_.strided;
    if (!on_stream && work.puts) kernel.function.overlaps = false;
    // Each element costs a whole sector of traffic. Over IBGDA, only the first block's requests
    // stay in order with the stream's other calls.
    const bool takes_one_pair = !link.is_p2p() && link.is_nic();
    const Grid grid = takes_one_pair ? Grid{1, kBulkThreads} : grid_for(strided.extent.count * 32);
    kernel.launch(stream_of(on_stream), grid, state_, work);
  }
  if (changes_rings) kernels_.quiet.launch(host_.handle(), {}, state_, {});
  finish(on_stream, Completion::blocking);
}

/// The host packs or unpacks the elements, and so has to wait, as for any copy of plain memory.
void GpuOperations::move_strided_by_bounce(CUstream stream, const StridedWork& work) {
  const auto [count, width] = work.strided.extent;
  const auto element = [width = width](auto* base, std::size_t index, std::ptrdiff_t stride) {
    return advance(base, static_cast<std::ptrdiff_t>(index * width) * stride);
  };
  const auto& [to, from, to_stride, from_stride, extent] = work.strided;
  const HostStream::Bounce bounce = host_.bounce();
  HostStream::synchronize(stream);
  for (std::size_t done = 0; done < count; done += HostStream::kBounceBytes / width) {
    const Extent part = {smaller(count - done, HostStream::kBounceBytes / width), width};
    StridedWork piece = work;
    if (work.puts) {
      piece.strided = {element(to, done, to_stride), bounce.bytes, to_stride, 1, part};
      for (std::size_t i = 0; i < part.count; ++i) {
        std::memcpy(bounce.bytes + i * width, element(from, done + i, from_stride), width);
      }
    } else {
      piece.strided = {bounce.bytes, element(from, done, from_stride), 1, from_stride, part};
    }
    kernels_.strided.launch(stream, {1, kBulkThreads}, state_, piece);
    HostStream::synchronize(stream);
    for (std::size_t i = 0; !work.puts && i < part.count; ++i) {
      std::memcpy(element(to, done + i, to_stride), bounce.bytes + i * width, width);
    }
  }
}

// A stream's write begins with a system-wide fence, so it can serve as a signal.
void GpuOperations::store(OptionalStream on_stream, void* to, std::uint64_t bits, unsigned width,
                          Target target) {
  const StreamScope scope(gpu_, on_stream);
  const Link link = router_.data(target);
  if (!link.is_p2p()) {
    if (!on_stream) return link.store(to, bits, width);
    return kernels_.store.launch(*on_stream, {}, state_, {to, bits, width, target});
  }
  char* const mapped = link.p2p().address_of(to);
  if (width == 8 && writes_64_bits_) {
    check(driver().cuStreamWriteValue64(stream_of(on_stream), to_device(mapped), bits, 0),
          "storing");
  } else if (width == 4) {
    check(driver().cuStreamWriteValue32(stream_of(on_stream), to_device(mapped),
                                        static_cast<std::uint32_t>(bits), 0),
          "storing");
  } else if (on_stream) {
    kernels_.store.launch(*on_stream, {}, state_, {to, bits, width, target});
  } else {
    host_.write(mapped, &bits, width);
  }
  finish(on_stream, Completion::at_quiet);
}

std::uint64_t GpuOperations::load(OptionalStream on_stream, const void* from, unsigned width,
                                  Target target) {
  const StreamScope scope(gpu_, on_stream);
  const Link link = router_.data(target);
  if (!link.is_p2p()) {
    if (on_stream) HostStream::synchronize(*on_stream);
    return link.load(from, width);
  }
  std::uint64_t bits = 0;
  host_.read(stream_of(on_stream), &bits, link.p2p().address_of(from), width);
  return bits;
}

// Over P2P the GPU does the host's atomics: the CPU's would not be atomic against those of kernels.
std::uint64_t GpuOperations::atomic(OptionalStream on_stream, const Atomic& atomic, Target target) {
  const StreamScope scope(gpu_, on_stream);
  const Link link = router_.atomics(target, atomic);
  const bool is_mapped = router_.data(target).is_p2p();
  if (!link.is_p2p() && !on_stream) {
    if (is_mapped) HostStream::synchronize(host_.handle());  // a signal's put may be there
    const std::uint64_t before = link.atomic(atomic);
    if (atomic.is_set() && target.pe == state_.my_pe) link.drain();  // see Caller
    return before;
  }
  if (link.is_p2p() && atomic.is_plain()) {
    if (atomic.fetches) return load(on_stream, atomic.address, atomic.width, target);
    // The kernel that store() would fall back to has no fence.
    const bool stream_can_write = !guards_signals_ && (atomic.width == 4 || writes_64_bits_);
    if (!sets_by_kernel_ && (!on_stream || stream_can_write)) {
      store(on_stream, atomic.address, atomic.operand, atomic.width, target);
      return 0;
    }
  }
  // The kernel before may have stored to the target's heap, be it ours or the program's, and an
  // overlapped launch shows those stores only to this GPU.
  const Atomic ordered = is_mapped ? atomic.after_puts() : atomic;
  if (!atomic.fetches) {
    kernels_.atomic.launch(stream_of(on_stream), {}, state_, {ordered, target, nullptr});
    finish(on_stream, Completion::at_quiet);
    return 0;
  }
  const HostStream::Bounce bounce = host_.bounce();
  auto* const result = reinterpret_cast<std::uint64_t*>(bounce.bytes);
  kernels_.atomic.launch(stream_of(on_stream), {}, state_, {ordered, target, result});
  HostStream::synchronize(stream_of(on_stream));
  return *result;
}

std::uint64_t GpuOperations::wait(OptionalStream on_stream, const WaitCondition& condition) {
  const StreamScope scope(gpu_, on_stream);
  if (on_stream) {
    require_accessible(gpu_, condition.excluded, "the status array");
    require_accessible(gpu_, condition.operands, "the array of values");
    kernels_.wait.launch(*on_stream, {}, state_, condition);
    return 0;
  }
  Snapshot words(host_, condition);
  return evaluate(condition, state_,
                  [&](std::size_t index, bool reloads) { return words.read(index, reloads); });
}

// One stream keeps the host's P2P calls in order, and an atomic by the network waits for it.
void GpuOperations::fence() { router_.fence(); }

void GpuOperations::send_held_requests() { send_batches(Thread{}, host_state_); }

void GpuOperations::quiet(OptionalStream on_stream) {
  const StreamScope scope(gpu_, on_stream);
  if (on_stream) return kernels_.quiet.launch(*on_stream, {}, state_, {});
  if (const std::uint64_t calls = calls_left_queued_; calls != calls_waited_for_) {
    HostStream::synchronize(host_.handle());
    calls_waited_for_ = calls;
  }
  await_proxy();
}

// Kernels make the host's calls on windows too. Their requests take other rings than the host's.
void GpuOperations::move_pages(OptionalStream on_stream, const WindowState& window,
                               const WindowPart& part, const PageTransfer& pages) {
  const StreamScope scope(gpu_, on_stream);
  if (!on_stream) router_.drain();
  pages_.move(stream_of(on_stream), window, part, pages);
  finish(on_stream, Completion::blocking);
}

void GpuOperations::signal_window(OptionalStream on_stream, const WindowState& window,
                                  const WindowSignal& signal) {
  const StreamScope scope(gpu_, on_stream);
  if (!on_stream) router_.drain();
  kernels_.part_signal.launch(stream_of(on_stream), {}, window.job,
                              {window.handle, signal, !on_stream});
  finish(on_stream, Completion::blocking);
}

bool GpuOperations::can_use(const void* address) const {
  if (state_.is_symmetric(address)) return true;
  const ContextScope scope(gpu_.context());
  return is_gpu_accessible(address);
}

void GpuOperations::require_usable(const void* address) const {
  if (can_use(address)) return;
  const ContextScope scope(gpu_.context());
  require_accessible(gpu_, address, "a buffer");
}

void GpuOperations::require_host_or_usable(const void* address) const {
  const ContextScope scope(gpu_.context());
  gpu_.require_reach(address);
}

template <class Launch>
void GpuOperations::launch_on_team(OptionalStream on_stream, int team, Launch launch) {
  const StreamScope scope(gpu_, on_stream);
  std::unique_ptr<TeamOrder>& order = team_orders_[team_slot(team)];
  if (!order) order = std::make_unique<TeamOrder>(gpu_.context(), orders_graphs_);
  order->begin(stream_of(on_stream));
  if (order->is_capturing()) has_captured_collectives_ = true;
  launch(stream_of(on_stream));
  if (on_stream) return order->end(*on_stream);
  finish(on_stream, Completion::blocking);
  order->end_on_host();
}

void GpuOperations::collective(OptionalStream on_stream, const CollectiveWork& work) {
  if (!on_stream && work.call.kind == CallKind::barrier) router_.drain();
  launch_on_team(on_stream, work.call.team, [&](CUstream stream) {
    kernels_.for_work(work).launch(stream, {work.plan.stripes, threads_for(work)}, state_, work);
  });
}

void GpuOperations::messages(OptionalStream on_stream, std::span<const MessageWork> works) {
  launch_on_team(on_stream, works.front().common.call.team, [&](CUstream stream) {
    for (const MessageWork& work : works) {
      kernels_.messages.launch(stream, {work.common.plan.stripes, kBulkThreads}, state_, work);
    }
  });
}

}  // namespace warpshmem
