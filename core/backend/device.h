// What a backend gives a PE: its processor, its heap's memory, and transports' access to both.
#pragma once

#include <memory>

#include "core/backend/nic_flush.h"
#include "core/backend/operations.h"
#include "runtime/heap/heap_memory.h"
#include "runtime/heap/multicast_object.h"
#include "runtime/topology/gpu_link.h"
#include "transports/transport.h"

namespace warpshmem {

class DeviceCode;

/// The processor that a PE runs its operations on. It is sent to the other PEs.
struct Processor {
  GpuId gpu{};
  std::uint64_t memory_bytes = 0;  ///< of the kind that the heap is in
  int multiprocessors = 0;         ///< that this PE may use; 0 on a CPU
  bool under_mps = false;
  double mps_percentage = 100;
  bool has_fabric_handles = false;
  bool has_multicast = false;
};

enum class HeapKind : std::uint8_t { host, gpu_growing, gpu_fixed };

/// The WordReader for host memory.
void read_host_word(void* to, const void* from, std::size_t bytes);

class Device {
 public:
  virtual ~Device() = default;

  [[nodiscard]] virtual const char* name() const = 0;
  [[nodiscard]] virtual Processor processor() const = 0;
  [[nodiscard]] virtual GpuLink link_to(const GpuId& other) const = 0;
  [[nodiscard]] virtual HeapKind heap_kind() const = 0;
  [[nodiscard]] virtual std::unique_ptr<HeapMemory> make_heap_memory(PeerVaRange va_range) = 0;

  /// The NVLink fabric beyond this machine that the processor is on, if any.
  [[nodiscard]] virtual std::optional<FabricId> fabric() const { return {}; }
  /// Null unless the processor has multicast.
  [[nodiscard]] virtual std::unique_ptr<MulticastObject> make_multicast_object(
      const MulticastObject::Plan& /*plan*/) {
    return nullptr;
  }

  [[nodiscard]] virtual Operations& operations() = 0;

  /// Null on a backend that runs no device code.
  [[nodiscard]] virtual DeviceCode* device_code() = 0;

  /// For the transports; null likewise. `readers` are the GPUs that map our heap.
  [[nodiscard]] virtual GpuAccess* gpu_access(GpuScope readers) = 0;
  [[nodiscard]] virtual KernelAccess* kernel_access() = 0;

  /// Nothing for memory that no network may be given, such as managed memory.
  [[nodiscard]] virtual std::optional<LocalBuffer::Memory> memory_at(
      const void* /*address*/) const {
    return LocalBuffer::Memory::host;
  }
  /// What another process of this node maps the buffer by; nothing if none can.
  [[nodiscard]] virtual Bytes export_memory(const LocalBuffer& /*buffer*/) const { return {}; }
  /// Throws if this process cannot.
  [[nodiscard]] virtual GpuAccess::Allocation import_memory(ByteView /*exported*/) const {
    throw Error(Status::not_supported, "this backend maps only heaps");
  }
  /// Makes the buffer through which streams carry memory that the network cannot reach, if they
  /// need one. `register_buffer` tells whether the network reaches it.
  virtual void open_bounce_buffer(
      const std::function<bool(const LocalBuffer&)>& /*register_buffer*/) {}

  /// Host memory that device code can write.
  [[nodiscard]] virtual Reports* reports() = 0;

  /// Reads the heap and the kernels' queues, also while the host's own calls are stuck.
  [[nodiscard]] virtual WordReader inspector() = 0;

  /// Our own heap, from the host. Both are done when they return.
  virtual void write(void* to, const void* from, std::size_t bytes) = 0;
  virtual void zero(void* to, std::size_t bytes) = 0;

  /// Whether the program's kernels or graphs may make collective calls, which the host never sees.
  /// Any thread may ask.
  [[nodiscard]] virtual bool may_hide_collectives() const { return false; }
};

[[nodiscard]] std::unique_ptr<Device> make_cpu_device();

}  // namespace warpshmem
