#include "core/backend/gpu_device.h"

#include <cstdlib>

#include "core/backend/gpu_device_code.h"
#include "core/backend/gpu_ipc.h"
#include "core/backend/gpu_operations.h"
#include "core/backend/gpu_transport_access.h"
#include "core/backend/selection.h"
#include "runtime/base/log.h"
#include "runtime/base/parse.h"
#include "runtime/cuda/nvml.h"
#include "runtime/heap/cuda_memory.h"
#include "runtime/topology/host.h"

namespace warpshmem {
namespace {

class GpuDevice final : public Device {
 public:
  GpuDevice(const Settings& settings, bool has_abort_flag)
      : kind_(gpu_heap_kind(settings)),
        proxy_owns_context_(proxy_owns_context(settings)),
        kernels_(gpu_, has_abort_flag),
        operations_({gpu_, host_, kernels_, kind_ == HeapKind::host}, settings.order_graphs) {
    const int generation = gpu_.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
    if (settings.tma_policy == "force" && generation < 9) {
      throw Error(Status::not_supported,
                  "NVSHMEM_TMA_POLICY is FORCE, but this GPU is older than sm_90 and has no TMA; "
                  "ENABLE uses the TMA only where there is one");
    }
    gpu_.make_memory_operations_synchronous();
  }

  [[nodiscard]] const char* name() const override { return "cuda"; }

  [[nodiscard]] Processor processor() const override {
    const std::string share = environment("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE").value_or("100");
    return {.gpu = gpu_.id(),
            .memory_bytes = kind_ == HeapKind::host ? host_memory_total() : gpu_.total_memory(),
            .multiprocessors = gpu_.attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
            .under_mps = gpu_.runs_under_mps(),
            .mps_percentage = std::strtod(share.c_str(), nullptr),
            .has_fabric_handles = gpu_.has_fabric_handles(),
            .has_multicast = gpu_.has_multicast()};
  }

  [[nodiscard]] GpuLink link_to(const GpuId& other) const override { return gpu_.link_to(other); }
  [[nodiscard]] HeapKind heap_kind() const override { return kind_; }

  std::unique_ptr<HeapMemory> make_heap_memory(PeerVaRange va_range) override {
    if (kind_ == HeapKind::gpu_fixed) return make_ipc_memory(gpu_, va_range);
    if (va_range.by_fabric) return make_fabric_memory(gpu_, va_range);
    return make_peer_va_memory(
        kind_ == HeapKind::host ? make_pinned_mapper(gpu_) : make_vmm_mapper(gpu_), va_range);
  }

  [[nodiscard]] std::optional<FabricId> fabric() const override {
    return gpu_.has_fabric_handles() ? ask_nvml_about_fabric(gpu_.id()) : std::nullopt;
  }
  std::unique_ptr<MulticastObject> make_multicast_object(
      const MulticastObject::Plan& plan) override {
    return gpu_.has_multicast() ? warpshmem::make_multicast_object(gpu_, plan) : nullptr;
  }

  [[nodiscard]] bool may_hide_collectives() const override {
    return device_code_.has_served_a_module() || operations_.has_captured_collectives();
  }

  Operations& operations() override { return operations_; }
  DeviceCode* device_code() override { return &device_code_; }
  GpuAccess* gpu_access(GpuScope readers) override {
    if (!access_) access_ = make_gpu_access(gpu_, host_, proxy_owns_context_, readers);
    return access_.get();
  }
  KernelAccess* kernel_access() override { return kernel_access_.get(); }

  [[nodiscard]] std::optional<LocalBuffer::Memory> memory_at(const void* address) const override {
    const ContextScope scope(gpu_.context());
    if (is_managed(address)) return {};
    if (is_host_memory(address)) return LocalBuffer::Memory::host;
    return gpu_.holds(address) ? std::optional(LocalBuffer::Memory::program_gpu) : std::nullopt;
  }

  [[nodiscard]] Bytes export_memory(const LocalBuffer& buffer) const override {
    return buffer.is_on_host() ? Bytes() : export_by_ipc(gpu_, buffer);
  }
  [[nodiscard]] GpuAccess::Allocation import_memory(ByteView exported) const override {
    return import_by_ipc(gpu_, exported);
  }

  void open_bounce_buffer(const std::function<bool(const LocalBuffer&)>& register_buffer) override {
    static_assert(sizeof(BounceBuffer) % kHeapPage == 0);
    try {
      auto [address, release] = kernel_access_->allocate(sizeof(BounceBuffer));
      if (!register_buffer({static_cast<char*>(address), sizeof(BounceBuffer),
                            LocalBuffer::Memory::library_gpu})) {
        return;
      }
      bounce_buffer_ = std::move(release);
      operations_.use_bounce_buffer(static_cast<BounceBuffer*>(address));
    } catch (const Error& error) {
      log_info(Topic::mem, "streams have no bounce buffer for the network: ", error.what());
    }
  }

  Reports* reports() override { return host_.reports(); }

  WordReader inspector() override {
    return [this, own = std::make_shared<HostStream>(gpu_)](void* to, const void* from,
                                                            std::size_t bytes) {
      const ContextScope scope(gpu_.context());
      own->read(own->handle(), to, from, bytes);
    };
  }

  void write(void* to, const void* from, std::size_t bytes) override {
    const ContextScope scope(gpu_.context());
    host_.write(to, from, bytes);
  }

  void zero(void* to, std::size_t bytes) override {
    const ContextScope scope(gpu_.context());
    check(driver().cuMemsetD8Async(to_device(to), 0, bytes, host_.handle()), "clearing memory");
    HostStream::synchronize(host_.handle());
  }

 private:
  HeapKind kind_;
  bool proxy_owns_context_;
  Gpu gpu_ = Gpu::current();
  HostStream host_{gpu_};
  KernelSet kernels_;
  GpuOperations operations_;
  GpuDeviceCode device_code_{gpu_, host_, [this] { operations_.stop(); }};
  std::unique_ptr<GpuAccess> access_;
  std::unique_ptr<KernelAccess> kernel_access_ = make_kernel_access(gpu_, host_, kernels_);
  Undo bounce_buffer_;
};

}  // namespace

void require_gpu() { driver(); }

bool select_gpu(int device) {
  if (device >= 0) Gpu::select(device);
  return Gpu::is_selected();
}

std::unique_ptr<Device> make_gpu_device(const Settings& settings, bool has_abort_flag) {
  return std::make_unique<GpuDevice>(settings, has_abort_flag);
}

}  // namespace warpshmem
