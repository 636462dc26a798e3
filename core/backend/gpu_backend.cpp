#include "core/backend/gpu_backend.h"

#include <cstdlib>

#include "core/backend/gpu_device_code.h"
#include "core/backend/gpu_nic_access.h"
#include "core/backend/gpu_operations.h"
#include "core/backend/gpu_transport_access.h"
#include "core/backend/selection.h"
#include "runtime/base/parse.h"
#include "runtime/heap/cuda_memory.h"
#include "runtime/topology/host.h"

namespace warpshmem {
namespace {

class GpuBackend final : public GpuOperations {
 public:
  explicit GpuBackend(const Settings& settings)
      : GpuOperations(Gpu::current(), settings),
        kind_(gpu_heap_kind(settings)),
        proxy_owns_context_(proxy_owns_context(settings)) {}

  [[nodiscard]] const char* name() const override { return "cuda"; }

  [[nodiscard]] Processor processor() const override {
    const std::string share = environment("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE").value_or("100");
    return {.gpu = gpu().id(),
            .memory_bytes = kind_ == HeapKind::host ? host_memory_total() : gpu().total_memory(),
            .under_mps = gpu().runs_under_mps(),
            .mps_percentage = std::strtod(share.c_str(), nullptr)};
  }

  [[nodiscard]] GpuLink link_to(const GpuId& other) const override { return gpu().link_to(other); }
  [[nodiscard]] HeapKind heap_kind() const override { return kind_; }

  std::unique_ptr<HeapMemory> make_heap_memory(PeerVaRange va_range) override {
    if (kind_ == HeapKind::gpu_fixed) return make_ipc_memory(gpu(), va_range);
    return make_peer_va_memory(
        kind_ == HeapKind::host ? make_pinned_mapper(gpu()) : make_vmm_mapper(gpu()), va_range);
  }

  [[nodiscard]] bool may_hide_collectives() const override {
    return device_code_.has_served_a_module() || has_captured_collectives();
  }

  DeviceCode* device_code() override { return &device_code_; }
  GpuAccess* gpu_access(Audience readers) override {
    if (!access_) access_ = make_gpu_access(gpu(), host_stream(), proxy_owns_context_, readers);
    return access_.get();
  }
  NicGpuAccess* nic_gpu_access() override { return nic_access_.get(); }
  std::unique_ptr<P2pGpuAccess> p2p_gpu_access() override {
    return make_p2p_gpu_access(gpu(), host_stream(), kernels());
  }
  Reports* reports() override { return host_stream().reports(); }

  WordReader inspector() override {
    return [this, own = std::make_shared<HostStream>(gpu())](void* to, const void* from,
                                                             std::size_t bytes) {
      const ContextScope scope(gpu().context());
      own->read(own->handle(), to, from, bytes);
    };
  }

 private:
  HeapKind kind_;
  bool proxy_owns_context_;
  GpuDeviceCode device_code_{gpu(), host_stream(), [this] { stop(); }};
  std::unique_ptr<GpuAccess> access_;
  std::unique_ptr<NicGpuAccess> nic_access_ = make_nic_gpu_access(gpu(), host_stream(), kernels());
};

}  // namespace

void require_gpu() { driver(); }

bool select_gpu(int device) {
  if (device >= 0) Gpu::select(device);
  return Gpu::is_selected();
}

std::unique_ptr<Backend> make_gpu_backend(const Settings& settings) {
  return std::make_unique<GpuBackend>(settings);
}

}  // namespace warpshmem
