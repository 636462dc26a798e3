// A backend: what carries out the host's and the streams' calls, and what memory the heap is in.
// Arguments have been checked, and remote addresses are symmetric ones.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "core/backend/nic_flush.h"
#include "runtime/base/deadline.h"
#include "runtime/base/settings.h"
#include "runtime/heap/heap_memory.h"
#include "runtime/topology/gpu_link.h"
#include "transports/p2p/p2p_gpu_access.h"
#include "warpshmem/collectives/call.h"
#include "warpshmem/collectives/team.h"
#include "warpshmem/operations/wait.h"

namespace warpshmem {

class DeviceCode;
class GpuAccess;
class NicGpuAccess;

/// The stream that a call is ordered on, or nothing for a call of the host itself.
using OptionalStream = std::optional<cudaStream_t>;

/// The processor that a PE runs its operations on. It is sent to the other PEs.
struct Processor {
  GpuId gpu{};
  std::uint64_t memory_bytes = 0;  ///< of the kind that the heap is in
  bool under_mps = false;
  double mps_percentage = 100;
};

enum class HeapKind : std::uint8_t { host, gpu_growing, gpu_fixed };

/// Copies one word of at most 16 bytes, which others may be changing.
using WordReader = std::function<void(void* to, const void* from, std::size_t bytes)>;

void read_host_word(void* to, const void* from, std::size_t bytes);

class Backend {
 public:
  virtual ~Backend() = default;

  [[nodiscard]] virtual const char* name() const = 0;
  [[nodiscard]] virtual Processor processor() const = 0;
  [[nodiscard]] virtual GpuLink link_to(const GpuId& other) const = 0;
  [[nodiscard]] virtual HeapKind heap_kind() const = 0;
  [[nodiscard]] virtual std::unique_ptr<HeapMemory> make_heap_memory(PeerVaRange va_range) = 0;

  /// Null on a backend that runs no device code.
  [[nodiscard]] virtual DeviceCode* device_code() = 0;

  /// For the transports; null likewise. `readers` are the GPUs that map our heap.
  [[nodiscard]] virtual GpuAccess* gpu_access(Audience readers) = 0;
  [[nodiscard]] virtual NicGpuAccess* nic_gpu_access() = 0;
  [[nodiscard]] virtual std::unique_ptr<P2pGpuAccess> p2p_gpu_access() { return nullptr; }

  /// Host memory that device code can write.
  [[nodiscard]] virtual Reports* reports() = 0;

  /// Reads the heap and the kernels' queues, also while the host's own calls are stuck.
  [[nodiscard]] virtual WordReader inspector() = 0;

  /// Our own heap, from the host. Both are done when they return.
  virtual void write(void* to, const void* from, std::size_t bytes) = 0;
  virtual void zero(void* to, std::size_t bytes) = 0;

  /// Readies the operations below. `host_state` has routes and rings that a host thread can use.
  virtual void start(const DeviceState& state, const DeviceState& host_state) = 0;

  /// Waits for the requests that have reached the proxy, and the host's to a NIC. It calls no
  /// driver, so it works at exit.
  virtual void await_proxy() = 0;

  /// Completes the host's operations, and those of kernels that have ended.
  virtual void settle() = 0;

  /// Waits for all work, the program's kernels included, so that what it uses can go.
  virtual void stop() = 0;

  /// Notes what the program has queued so far, and tells whether that ends in time. A backend with
  /// no streams has nothing queued.
  virtual void mark_queued_work() {}
  [[nodiscard]] virtual bool await_marked_work(Deadline /*deadline*/) { return true; }

  /// Whether the program's kernels or graphs may make collective calls, which the host never sees.
  /// Any thread may ask.
  [[nodiscard]] virtual bool may_hide_collectives() const { return false; }

  virtual void put(OptionalStream on_stream, void* to, const void* from, std::size_t bytes,
                   Target target, Completion completion) = 0;
  virtual void get(OptionalStream on_stream, void* to, const void* from, std::size_t bytes,
                   Target target, Completion completion) = 0;
  virtual void put_signal(OptionalStream on_stream, void* to, const void* from, std::size_t bytes,
                          const Signal& signal, Target target, Completion completion) = 0;
  virtual void put_strided(OptionalStream on_stream, const Strided& strided, Target target) = 0;
  virtual void get_strided(OptionalStream on_stream, const Strided& strided, Target target) = 0;
  virtual void store(OptionalStream on_stream, void* to, std::uint64_t bits, unsigned width,
                     Target target) = 0;
  virtual std::uint64_t load(OptionalStream on_stream, const void* from, unsigned width,
                             Target target) = 0;
  virtual std::uint64_t atomic(OptionalStream on_stream, const Atomic& atomic, Target target) = 0;
  virtual std::uint64_t wait(OptionalStream on_stream, const WaitCondition& condition) = 0;
  virtual void fence() = 0;
  virtual void quiet(OptionalStream on_stream) = 0;
  virtual void collective(OptionalStream on_stream, const Collective& call,
                          const TeamShape& shape) = 0;
};

[[nodiscard]] std::unique_ptr<Backend> make_cpu_backend();

}  // namespace warpshmem
