#include "core/backend/gpu_transport_access.h"

#include "core/backend/gpu_copy_queue.h"
#include "runtime/heap/cuda_memory.h"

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
    const std::size_t inset = dma_buf_offset(memory);
    const std::size_t span = round_up(inset + bytes, static_cast<std::size_t>(getpagesize()));
    const CUresult result = cuda_.cuMemGetHandleForAddressRange(
        &fd, to_device(memory) - inset, span, CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0);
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

class DriverKernelAccess final : public KernelAccess {
 public:
  DriverKernelAccess(const Gpu& gpu, HostStream& stream, const KernelSet& kernels)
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

  void launch_copy(void* to, const void* from, std::size_t bytes) override {
    const ContextScope scope(gpu_.context());
    kernels_.copy.launch(stream_.handle(), {}, {}, {to, from, bytes});
  }

  void launch_multicast_store(void* to, std::uint64_t bits) override {
    const ContextScope scope(gpu_.context());
    void* arguments[] = {&to, &bits};
    load_multicast_store(gpu_).launch(stream_.handle(), {}, arguments);
  }

  bool is_idle() override {
    const ContextScope scope(gpu_.context());
    const CUresult result = driver().cuStreamQuery(stream_.handle());
    if (result != CUDA_ERROR_NOT_READY) check(result, "waiting for the GPU");
    return result == CUDA_SUCCESS;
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

std::unique_ptr<KernelAccess> make_kernel_access(const Gpu& gpu, HostStream& stream,
                                                 const KernelSet& kernels) {
  return std::make_unique<DriverKernelAccess>(gpu, stream, kernels);
}

std::unique_ptr<GpuAccess> make_gpu_access(const Gpu& gpu, HostStream& stream, bool owns_context,
                                           GpuScope readers) {
  return std::make_unique<DriverGpuAccess>(gpu, stream, owns_context, readers);
}

}  // namespace warpshmem
