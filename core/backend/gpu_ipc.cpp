#include "core/backend/gpu_ipc.h"

namespace warpshmem {
namespace {

struct ExportedBuffer {
  CUipcMemHandle allocation;
  std::size_t offset;
};

}  // namespace

Bytes export_by_ipc(const Gpu& gpu, const LocalBuffer& buffer) {
  const ContextScope scope(gpu.context());
  CUdeviceptr start = 0;
  std::size_t bytes = 0;
  ExportedBuffer exported{};
  if (driver().cuMemGetAddressRange(&start, &bytes, to_device(buffer.start)) != CUDA_SUCCESS) {
    return {};
  }
  exported.offset = to_device(buffer.start) - start;
  if (buffer.bytes > bytes - exported.offset ||
      driver().cuIpcGetMemHandle(&exported.allocation, start) != CUDA_SUCCESS) {
    return {};
  }
  return to_wire(exported);
}

GpuAccess::Allocation import_by_ipc(const Gpu& gpu, ByteView exported) {
  const ContextScope scope(gpu.context());
  const auto theirs = from_wire<ExportedBuffer>(exported);
  CUdeviceptr start = 0;
  check(driver().cuIpcOpenMemHandle(&start, theirs.allocation, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS),
        "opening the peer's memory by CUDA IPC");
  return {from_device(start + theirs.offset),
          gpu.context().undo([start] { driver().cuIpcCloseMemHandle(start); })};
}

}  // namespace warpshmem
