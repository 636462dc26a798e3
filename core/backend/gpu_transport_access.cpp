#include "core/backend/gpu_transport_access.h"

#include "core/backend/gpu_copy_queue.h"
#include "runtime/base/text.h"

namespace warpshmem {
namespace {

static_assert(static_cast<int>(GpuScope::own_gpu) == CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TO_OWNER &&
              static_cast<int>(GpuScope::all_gpus) ==
                  CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TO_ALL_DEVICES);

NicFlush nic_flush_of(const Gpu& gpu, GpuScope readers) {
  const int ordering = gpu.attribute(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING);
  const int options = gpu.attribute(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS);
  return {static_cast<GpuScope>(ordering), readers,
          (options & CU_FLUSH_GPU_DIRECT_RDMA_WRITES_OPTION_HOST) != 0};
}

class DriverGpuAccess final : public GpuAccess {
 public:
  DriverGpuAccess(const Gpu& gpu, HostStream& stream, bool owns_context, GpuScope readers)
      : gpu_(gpu),
        stream_(stream),
        owns_context_(owns_context),
        flush_(nic_flush_of(gpu, readers)) {}

  [[nodiscard]] int ordinal() const override { return gpu_.device(); }
  [[nodiscard]] PciAddress pci_address() const override { return gpu_.pci_address(); }

  Undo pin(void* memory, std::size_t bytes) override { return gpu_.pin(memory, bytes); }

  Allocation allocate(ByteView contents) override {
    const ContextScope scope(gpu_.context());
    CUdeviceptr address = 0;
    check(cuda_.cuMemAlloc(&address, contents.size()), "allocating GPU memory for the proxy");
    Undo release = gpu_.context().undo([this, address] { cuda_.cuMemFree(address); });
    stream_.write(from_device(address), contents.data(), contents.size());
    return {from_device(address), std::move(release)};
  }

  FileDescriptor dma_buf(void* memory, std::size_t bytes) override {
    const ContextScope scope(gpu_.context());
    int fd = -1;
    const CUresult result = cuda_.cuMemGetHandleForAddressRange(
        &fd, to_device(memory), bytes, CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0);
    return FileDescriptor(result == CUDA_SUCCESS ? fd : -1);
  }

  std::unique_ptr<CopyQueue> make_queue() override {
    if (context_ == nullptr) open_context();
    return make_copy_queue(Context(context_),
                           gpu_.attribute(CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS) != 0);
  }

  void enter_thread() override {
    check(cuda_.cuCtxSetCurrent(context_), "entering the GPU's context");
    // A graph capture in another thread must not forbid our calls.
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    check(cuda_.cuThreadExchangeStreamCaptureMode(&mode), "leaving graph captures alone");
  }

  [[nodiscard]] bool can_flush_nic_writes() const override { return flush_.is_possible(); }

  void flush_nic_writes() override {
    if (!flush_.is_needed()) return;
    check(cuda_.cuFlushGPUDirectRDMAWrites(
              CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TARGET_CURRENT_CTX,
              static_cast<CUflushGPUDirectRDMAWritesScope>(flush_.readers)),
          "flushing the NIC's writes to GPU memory");
  }

 private:
  /// In the program's context, our copies would wait whenever it frees memory or loads a kernel,
  /// since those hold the context until its running kernels have ended.
  void open_context() {
    context_ = gpu_.context().handle();
    if (!owns_context_) return;
    check(cuda_.create_context(&context_, 0, gpu_.device()),
          "making a CUDA context for the proxy (WARPSHMEM_PROXY_CONTEXT=shared needs none)");
    own_context_ = Undo([this] { cuda_.cuCtxDestroy(context_); });
    // It runs no kernel, so it needs no stacks for their threads.
    for (const CUlimit limit :
         {CU_LIMIT_STACK_SIZE, CU_LIMIT_MALLOC_HEAP_SIZE, CU_LIMIT_PRINTF_FIFO_SIZE}) {
      cuda_.cuCtxSetLimit(limit, 0);
    }
    cuda_.cuCtxPopCurrent(nullptr);
  }

  const Driver& cuda_ = driver();
  Gpu gpu_;
  HostStream& stream_;
  bool owns_context_;
  NicFlush flush_;
  CUcontext context_ = nullptr;
  Undo own_context_;
};

class DriverP2pAccess final : public P2pGpuAccess {
 public:
  DriverP2pAccess(const Gpu& gpu, HostStream& stream, const KernelSet& kernels)
      : gpu_(gpu), stream_(stream), kernels_(kernels) {}

  void write(void* to, ByteView bytes) override {
    const ContextScope scope(gpu_.context());
    stream_.write(to, bytes.data(), bytes.size());
  }

  void read(void* to, const void* from, std::size_t bytes) override {
    const ContextScope scope(gpu_.context());
    stream_.read(stream_.handle(), to, from, bytes);
  }

  void launch_copy(void* to, const void* from, std::size_t bytes) override {
    const ContextScope scope(gpu_.context());
    kernels_.copy.launch(stream_.handle(), {}, {}, {to, from, bytes});
  }

  bool is_idle() override {
    const ContextScope scope(gpu_.context());
    const CUresult result = driver().cuStreamQuery(stream_.handle());
    if (result != CUDA_ERROR_NOT_READY) check(result, "waiting for the GPU");
    return result == CUDA_SUCCESS;
  }

 private:
  Gpu gpu_;
  HostStream& stream_;
  const KernelSet& kernels_;
};

}  // namespace

std::unique_ptr<P2pGpuAccess> make_p2p_gpu_access(const Gpu& gpu, HostStream& stream,
                                                  const KernelSet& kernels) {
  return std::make_unique<DriverP2pAccess>(gpu, stream, kernels);
}

std::unique_ptr<GpuAccess> make_gpu_access(const Gpu& gpu, HostStream& stream, bool owns_context,
                                           GpuScope readers) {
  return std::make_unique<DriverGpuAccess>(gpu, stream, owns_context, readers);
}

}  // namespace warpshmem
