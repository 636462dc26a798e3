#include "core/backend/gpu_nic_access.h"

#include "runtime/heap/cuda_memory.h"

namespace warpshmem {
namespace {

class DriverNicAccess final : public NicGpuAccess {
 public:
  DriverNicAccess(const Gpu& gpu, HostStream& stream, const KernelSet& kernels)
      : gpu_(gpu), stream_(stream), kernels_(kernels) {}

  [[nodiscard]] bool orders_nic_writes() const override {
    return gpu_.attribute(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING) >=
           CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER;
  }

  // Memory of the VMM calls belongs to no context, so another context's copies never wait for ours.
  GpuAccess::Allocation allocate(std::size_t bytes) override {
    if (!mapper_) mapper_ = make_vmm_mapper(gpu_);
    auto [start, reservation] = mapper_->reserve(bytes);
    Undo release = std::move(reservation).then(mapper_->commit(start, {0, bytes}));
    const ContextScope scope(gpu_.context());
    check(cuda_.cuMemsetD8Async(to_device(start), 0, bytes, stream_.handle()), "clearing memory");
    HostStream::synchronize(stream_.handle());
    return {start, std::move(release)};
  }

  void write(void* to, ByteView bytes) override {
    const ContextScope scope(gpu_.context());
    stream_.write(to, bytes.data(), bytes.size());
  }

  void read(void* to, const void* from, std::size_t bytes) override {
    const ContextScope scope(gpu_.context());
    stream_.read(stream_.handle(), to, from, bytes);
  }

  GpuAccess::Allocation map_registers(void* page, std::size_t bytes) override {
    constexpr const char* kAction = "mapping the NIC's doorbell for the GPU";
    const ContextScope scope(gpu_.context());
    check(cuda_.cuMemHostRegister(page, bytes,
                                  CU_MEMHOSTREGISTER_IOMEMORY | CU_MEMHOSTREGISTER_DEVICEMAP |
                                      CU_MEMHOSTREGISTER_PORTABLE),
          kAction);
    Undo release = gpu_.context().undo([this, page] { cuda_.cuMemHostUnregister(page); });
    CUdeviceptr address = 0;
    check(cuda_.cuMemHostGetDevicePointer(&address, page, 0), kAction);
    return {from_device(address), std::move(release)};
  }

  void post(const IbgdaQueues& queues, std::uint32_t pair, const ibgda::Wqe& wqe) override {
    const ContextScope scope(gpu_.context());
    DeviceState state;
    state.ibgda = queues;
    kernels_.post.launch(stream_.handle(), {}, state, {wqe, pair});
    HostStream::synchronize(stream_.handle());
  }

 private:
  const Driver& cuda_ = driver();
  Gpu gpu_;
  HostStream& stream_;
  const KernelSet& kernels_;
  std::unique_ptr<Mapper> mapper_;
};

}  // namespace

std::unique_ptr<NicGpuAccess> make_nic_gpu_access(const Gpu& gpu, HostStream& stream,
                                                  const KernelSet& kernels) {
  return std::make_unique<DriverNicAccess>(gpu, stream, kernels);
}

}  // namespace warpshmem
