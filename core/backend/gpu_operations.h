// Host and stream calls on a GPU. A host call is a stream call on our own stream, and then waits
// for that stream if the API says that it blocks.
//
// Puts, gets, signal-sets and the host's waits use the copy engines and stream memory operations,
// so they go on while kernels fill the GPU. The rest needs a kernel, and so does a stream's
// signal-set where atomics take the network.
#pragma once

#include <atomic>
#include <vector>

#include "core/backend/gpu_pages.h"
#include "core/backend/gpu_requests.h"
#include "core/backend/queued_work.h"
#include "core/backend/team_order.h"
#include "warpshmem/transport/router.h"

namespace warpshmem {

class GpuOperations final : public Operations {
 public:
  GpuOperations(const GpuParts& parts, bool orders_graphs);

  void start(const DeviceState& state, const DeviceState& host_state) override;
  void guard_signals() override { guards_signals_ = true; }
  void await_proxy() override;
  void settle() override;
  void stop() override;
  void mark_queued_work() override { queued_.mark(); }
  bool await_marked_work(Deadline deadline) override { return queued_.await_mark(deadline); }

  void put(OptionalStream on_stream, void* to, const void* from, std::size_t bytes, Target target,
           Completion completion) override;
  void get(OptionalStream on_stream, void* to, const void* from, std::size_t bytes, Target target,
           Completion completion) override;
  void put_signal(OptionalStream on_stream, void* to, const void* from, std::size_t bytes,
                  const Signal& signal, Target target, Completion completion) override;
  void put_strided(OptionalStream on_stream, const Strided& strided, Target target) override;
  void get_strided(OptionalStream on_stream, const Strided& strided, Target target) override;
  void store(OptionalStream on_stream, void* to, std::uint64_t bits, unsigned width,
             Target target) override;
  std::uint64_t load(OptionalStream on_stream, const void* from, unsigned width,
                     Target target) override;
  std::uint64_t atomic(OptionalStream on_stream, const Atomic& atomic, Target target) override;
  std::uint64_t wait(OptionalStream on_stream, const WaitCondition& condition) override;
  void fence() override;
  void send_held_requests() override;
  void quiet(OptionalStream on_stream) override;
  void collective(OptionalStream on_stream, const CollectiveWork& work) override;
  void messages(OptionalStream on_stream, std::span<const MessageWork> works) override;
  void move_pages(OptionalStream on_stream, const WindowState& window, const WindowPart& part,
                  const PageTransfer& pages) override;
  void signal_window(OptionalStream on_stream, const WindowState& window,
                     const WindowSignal& signal) override;
  [[nodiscard]] bool can_use(const void* address) const override;
  void require_usable(const void* address) const override;
  void require_host_or_usable(const void* address) const override;

  void use_bounce_buffer(BounceBuffer* buffer) {
    requests_.use_bounce_buffer(buffer);
    pages_.use_bounce_buffer(buffer);
  }
  [[nodiscard]] bool has_captured_collectives() const { return has_captured_collectives_; }

 private:
  [[nodiscard]] CUstream stream_of(OptionalStream on_stream) const {
    return on_stream.value_or(host_.handle());
  }
  /// Ends every host call that may have work on our stream, or a quiet would not wait for it.
  void finish(OptionalStream on_stream, Completion completion);
  void transfer(OptionalStream on_stream, const CopyWork& work, const void* local);
  void move_strided(OptionalStream on_stream, const StridedWork& work);
  void move_strided_by_bounce(CUstream stream, const StridedWork& work);
  /// Calls `launch(stream)` in the team's order. A host call then waits.
  template <class Launch>
  void launch_on_team(OptionalStream on_stream, int team, Launch launch);

  const Gpu& gpu_;
  HostStream& host_;
  const KernelSet& kernels_;
  bool heap_on_host_;
  bool orders_graphs_;
  bool writes_64_bits_;
  /// Without native atomics on host memory, the GPU adds by a read and a write across the bus, and
  /// would undo a stream's write between the two. A kernel's store is in order with them.
  bool sets_by_kernel_;
  bool guards_signals_ = false;
  QueuedWork queued_;
  std::vector<std::unique_ptr<TeamOrder>> team_orders_;  ///< by slot, each made at first use
  std::atomic<bool> has_captured_collectives_ = false;
  DeviceState state_;
  DeviceState host_state_;
  Router router_{host_state_};  ///< chooses the host's routes as it does the kernels'
  GpuRequests requests_;
  GpuPages pages_;
  // Asking the driver about an idle stream is not free, so a quiet does only if these differ.
  std::atomic<std::uint64_t> calls_left_queued_ = 0;
  std::atomic<std::uint64_t> calls_waited_for_ = 0;
};

}  // namespace warpshmem
