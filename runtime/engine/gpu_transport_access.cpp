#include "runtime/engine/gpu_transport_access.h"

#include "runtime/base/log.h"
#include "runtime/base/parse.h"
#include "runtime/engine/gpu_copy_queue.h"

namespace warpshmem {
namespace {

/// Streams share the hardware queues of their context. With few of those, ours would wait behind
/// work that the program has queued after a waiting kernel.
bool needs_own_context(const Settings& settings) {
  constexpr long kDefaultConnections = 8;
  if (settings.proxy_context != "auto") return settings.proxy_context == "own";
  const auto connections = parse_integer(environment("CUDA_DEVICE_MAX_CONNECTIONS").value_or(""));
  return connections.value_or(kDefaultConnections) < kDefaultConnections;
}

class DriverGpuAccess final : public GpuAccess {
 public:
  DriverGpuAccess(const Gpu& gpu, HostStream& stream, bool owns_context)
      : gpu_(gpu), stream_(stream), owns_context_(owns_context) {}

  [[nodiscard]] int ordinal() const override { return gpu_.device(); }

  [[nodiscard]] PciAddress pci_address() const override {
    const auto read = [&](CUdevice_attribute which) {
      return static_cast<unsigned>(gpu_.attribute(which));
    };
    return {read(CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID), read(CU_DEVICE_ATTRIBUTE_PCI_BUS_ID),
            read(CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID), 0};
  }

  Undo pin(void* memory, std::size_t bytes) override {
    if (gpu_.attribute(CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM) == 0) {
      throw Error(Status::not_supported, "this GPU cannot use host addresses");
    }
    const ContextScope scope(gpu_);
    check(cuda_.cuMemHostRegister(memory, bytes,
                                  CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP),
          concat("pinning ", format_bytes(bytes), " for the proxy"));
    return Undo([this, memory] {
      const ContextScope unpinning(gpu_);
      cuda_.cuMemHostUnregister(memory);
    });
  }

  Allocation allocate(ByteView contents) override {
    const ContextScope scope(gpu_);
    CUdeviceptr address = 0;
    check(cuda_.cuMemAlloc(&address, contents.size()), "allocating GPU memory for the proxy");
    Undo release([this, address] {
      const ContextScope freeing(gpu_);
      cuda_.cuMemFree(address);
    });
    stream_.write(from_device(address), contents.data(), contents.size());
    return {from_device(address), std::move(release)};
  }

  FileDescriptor dma_buf(void* memory, std::size_t bytes) override {
    const ContextScope scope(gpu_);
    int fd = -1;
    const CUresult result = cuda_.cuMemGetHandleForAddressRange(
        &fd, to_device(memory), bytes, CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0);
    return FileDescriptor(result == CUDA_SUCCESS ? fd : -1);
  }

  std::unique_ptr<CopyQueue> make_queue() override {
    if (context_ == nullptr) open_context();
    // Another context's stream memory operations would wait for its time slice.
    return make_copy_queue(
        context_,
        !owns_context_ && gpu_.attribute(CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS) != 0);
  }

  void enter_thread() override {
    check(cuda_.cuCtxSetCurrent(context_), "entering the GPU's context");
    // A graph capture in another thread must not forbid our calls.
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    check(cuda_.cuThreadExchangeStreamCaptureMode(&mode), "leaving graph captures alone");
  }

  void flush_nic_writes() override {
    if (!needs_flush_) return;
    check(cuda_.cuFlushGPUDirectRDMAWrites(CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TARGET_CURRENT_CTX,
                                           CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TO_OWNER),
          "flushing the NIC's writes to GPU memory");
  }

 private:
  void open_context() {
    if (!owns_context_) {
      context_ = gpu_.context();
      return;
    }
    check(cuda_.create_context(&context_, 0, gpu_.device()), "making a context for the proxy");
    own_context_ = Undo([this] { cuda_.cuCtxDestroy(context_); });
    cuda_.cuCtxPopCurrent(nullptr);
    log_info("the proxy has a CUDA context of its own");
  }

  const Driver& cuda_ = driver();
  Gpu gpu_;
  HostStream& stream_;
  bool owns_context_;
  bool needs_flush_ = gpu_.attribute(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING) <
                      CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER;
  CUcontext context_ = nullptr;
  Undo own_context_;
};

}  // namespace

std::unique_ptr<GpuAccess> make_gpu_access(const Gpu& gpu, HostStream& stream,
                                           const Settings& settings) {
  return std::make_unique<DriverGpuAccess>(gpu, stream, needs_own_context(settings));
}

}  // namespace warpshmem
