// Host and stream calls on a GPU. A host call is a stream call on our own stream, and then waits
// for that stream if the API says that it blocks.
//
// Puts, gets, signal-sets and the host's waits use the copy engines and stream memory operations,
// so they go on while kernels fill the GPU. The rest needs a kernel, and so does a stream's
// signal-set where atomics take the network.
//
// Towards a PE that is not mapped, the host writes requests to the proxy or the NIC itself, and a
// stream has a kernel do so.
#pragma once

#include <atomic>
#include <vector>

#include "core/backend/backend.h"
#include "core/backend/host_stream.h"
#include "core/backend/kernel_set.h"
#include "core/backend/queued_work.h"
#include "core/backend/team_order.h"
#include "warpshmem/transport/link.h"

namespace warpshmem {

class GpuOperations : public Engine {
 public:
  GpuOperations(const Gpu& gpu, const Settings& settings);

  void write(void* to, const void* from, std::size_t bytes) override;
  void zero(void* to, std::size_t bytes) override;
  void start(const DeviceState& state, const DeviceState& host_state) override;
  void await_proxy() override;
  void settle() override;
  void stop() override;
  void mark_queued_work() override { queued_.mark(); }
  bool await_marked_work(Deadline deadline) override { return queued_.await_mark(deadline); }

  void put(Queue queue, void* to, const void* from, std::size_t bytes, Target target,
           Completion completion) override;
  void get(Queue queue, void* to, const void* from, std::size_t bytes, Target target,
           Completion completion) override;
  void put_signal(Queue queue, void* to, const void* from, std::size_t bytes, const Signal& signal,
                  Target target, Completion completion) override;
  void put_strided(Queue queue, const Strided& strided, Target target) override;
  void get_strided(Queue queue, const Strided& strided, Target target) override;
  void store(Queue queue, void* to, std::uint64_t bits, unsigned width, Target target) override;
  std::uint64_t load(Queue queue, const void* from, unsigned width, Target target) override;
  std::uint64_t atomic(Queue queue, const Atomic& atomic, Target target) override;
  std::uint64_t watch(Queue queue, const Watch& watch) override;
  void fence() override;
  void quiet(Queue queue) override;
  void collective(Queue queue, const Collective& call, const TeamShape& shape) override;

 protected:
  [[nodiscard]] const Gpu& gpu() const { return gpu_; }
  [[nodiscard]] HostStream& host_stream() { return host_; }
  [[nodiscard]] const KernelSet& kernels() const { return kernels_; }
  [[nodiscard]] bool has_captured_collectives() const { return has_captured_collectives_; }

 private:
  [[nodiscard]] CUstream stream_of(Queue queue) const { return queue.value_or(host_.handle()); }
  [[nodiscard]] std::ptrdiff_t distance_to(Target target) const;
  [[nodiscard]] bool is_mapped(Target target) const;
  [[nodiscard]] bool has_ibgda() const { return state_.ibgda.lanes != 0; }
  [[nodiscard]] Link host_link(Target target) const;
  void request(Queue queue, RequestWork work);
  void request_by_bounce(const RequestWork& work);
  void request_on_stream_by_bounce(CUstream stream, const RequestWork& work);
  /// Ends every host call that may have work on our stream, or a quiet would not wait for it.
  void finish(Queue queue, Completion completion);
  void transfer(Queue queue, const CopyWork& work, const void* local);
  void move_strided(Queue queue, const StridedWork& work);
  void move_strided_by_bounce(CUstream stream, const StridedWork& work);
  void launch_collective(CUstream stream, const Collective& call, const TeamShape& shape);

  Gpu gpu_;
  bool orders_graphs_;
  bool writes_64_bits_;
  HostStream host_;
  KernelSet kernels_;
  QueuedWork queued_;
  std::vector<std::unique_ptr<TeamOrder>> team_orders_;  ///< by handle, each made at first use
  std::atomic<bool> has_captured_collectives_ = false;
  DeviceState state_;
  DeviceState host_state_;
  // Asking the driver about an idle stream is not free, so a quiet does only if these differ.
  std::atomic<std::uint64_t> calls_left_queued_ = 0;
  std::atomic<std::uint64_t> calls_waited_for_ = 0;
};

}  // namespace warpshmem
