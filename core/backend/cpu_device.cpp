// The CPU backend: the calling thread runs the same operations as a GPU thread would. It has no
// streams, so a stream call runs at once.
#include <cstring>

#include "core/backend/device.h"
#include "core/collectives/run_work.h"
#include "runtime/heap/host_mapper.h"
#include "runtime/topology/host.h"
#include "warpshmem/api/caller.h"
#include "warpshmem/api/window_caller.h"
#include "warpshmem/transport/router.h"

namespace warpshmem {
namespace {

class CpuOperations final : public Operations {
 public:
  void start(const DeviceState& /*state*/, const DeviceState& host_state) override {
    state_ = host_state;
  }
  void await_proxy() override { caller_.quiet(); }
  void settle() override { caller_.quiet(); }
  void stop() override { caller_.quiet(); }

  void put(OptionalStream /*on_stream*/, void* to, const void* from, std::size_t bytes,
           Target target, Completion completion) override {
    caller_.put(to, from, {bytes, 1}, target, completion);
  }
  void get(OptionalStream /*on_stream*/, void* to, const void* from, std::size_t bytes,
           Target target, Completion completion) override {
    caller_.get(to, from, {bytes, 1}, target, completion);
  }
  void put_signal(OptionalStream /*on_stream*/, void* to, const void* from, std::size_t bytes,
                  const Signal& signal, Target target, Completion completion) override {
    caller_.put_signal(to, from, {bytes, 1}, signal, target, completion);
  }
  void put_strided(OptionalStream /*on_stream*/, const Strided& strided, Target target) override {
    caller_.put_strided(strided, target);
  }
  void get_strided(OptionalStream /*on_stream*/, const Strided& strided, Target target) override {
    caller_.get_strided(strided, target);
  }
  void store(OptionalStream /*on_stream*/, void* to, std::uint64_t bits, unsigned width,
             Target target) override {
    caller_.store(to, bits, width, target);
  }
  std::uint64_t load(OptionalStream /*on_stream*/, const void* from, unsigned width,
                     Target target) override {
    return caller_.load(from, width, target);
  }
  std::uint64_t atomic(OptionalStream /*on_stream*/, const Atomic& atomic, Target target) override {
    return caller_.atomic(atomic, target);
  }
  std::uint64_t wait(OptionalStream /*on_stream*/, const WaitCondition& condition) override {
    return caller_.wait(condition);
  }
  void fence() override { caller_.fence(); }
  void send_held_requests() override { send_batches(Thread{}, state_); }
  void quiet(OptionalStream /*on_stream*/) override { caller_.quiet(); }
  void collective(OptionalStream /*on_stream*/, const CollectiveWork& work) override {
    run_work(HostThread{}, Router(state_), work);
  }
  void messages(OptionalStream /*on_stream*/, std::span<const MessageWork> works) override {
    for (const MessageWork& work : works) {
      WorkRunner(HostThread{}, Router(state_), work.common, {}).messages(work);
    }
  }
  void move_pages(OptionalStream /*on_stream*/, const WindowState& window,
                  const WindowPart& /*part*/, const PageTransfer& pages) override {
    WindowTransfer(window.job, window.handle, pages).run(HostThread{});
  }
  void signal_window(OptionalStream /*on_stream*/, const WindowState& window,
                     const WindowSignal& signal) override {
    WindowTarget(window.job, window.handle, signal.pe).signal(signal);
  }

 private:
  DeviceState state_;
  Caller<HostThread, Router> caller_{{}, Router(state_)};
};

class CpuDevice final : public Device {
 public:
  [[nodiscard]] const char* name() const override { return "cpu"; }
  [[nodiscard]] Processor processor() const override {
    return {.memory_bytes = host_memory_total()};
  }
  [[nodiscard]] GpuLink link_to(const GpuId& /*other*/) const override { return {}; }
  [[nodiscard]] HeapKind heap_kind() const override { return HeapKind::host; }
  std::unique_ptr<HeapMemory> make_heap_memory(PeerVaRange va_range) override {
    return make_peer_va_memory(std::make_unique<HostMapper>(), va_range);
  }
  Operations& operations() override { return operations_; }
  DeviceCode* device_code() override { return nullptr; }
  GpuAccess* gpu_access(GpuScope /*readers*/) override { return nullptr; }
  KernelAccess* kernel_access() override { return nullptr; }
  Reports* reports() override { return &reports_; }
  WordReader inspector() override { return read_host_word; }

  void write(void* to, const void* from, std::size_t bytes) override {
    std::memcpy(to, from, bytes);
  }
  void zero(void* to, std::size_t bytes) override { std::memset(to, 0, bytes); }

 private:
  Reports reports_ = {};
  CpuOperations operations_;
};

}  // namespace

void read_host_word(void* to, const void* from, std::size_t bytes) {
  const auto width = static_cast<unsigned>(smaller<std::size_t>(bytes, 8));
  for (std::size_t done = 0; done < bytes; done += width) {
    const auto offset = static_cast<std::ptrdiff_t>(done);
    PlainAccess::store(advance(to, offset), load_relaxed(advance(from, offset), width), width);
  }
}

std::unique_ptr<Device> make_cpu_device() { return std::make_unique<CpuDevice>(); }

}  // namespace warpshmem
