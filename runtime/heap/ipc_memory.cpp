#include <map>

#include "runtime/heap/cuda_memory.h"
#include "warpshmem/primitives/basics.h"

namespace warpshmem {
namespace {

/// CUDA IPC shares whole allocations.
struct IpcExportHandle {
  CUipcMemHandle allocation;
  std::size_t heap_offset;
};

/// The whole span is committed from the start, so segments only mark which parts are in use.
class IpcMemory final : public HeapMemory {
 public:
  IpcMemory(const Gpu& gpu, PeerVaRange va_range) : gpu_(gpu) {
    const ContextScope scope(gpu_.context());
    CUdeviceptr start = allocate(va_range.span);
    // Drivers put a large allocation on a page, but promise only the alignment of a variable.
    if (start % kHeapPage != 0) start = allocate(va_range.span + kHeapPage);
    base_ = round_up(static_cast<std::size_t>(start), kHeapPage);
    export_handle_.heap_offset = base_ - start;
    check(driver().cuIpcGetMemHandle(&export_handle_.allocation, start),
          "sharing the heap by CUDA IPC");
    heaps_[va_range.slot] = base_;
  }

  [[nodiscard]] char* base() const override { return from_device(base_); }
  Undo commit(Segment /*segment*/) override { return {}; }
  Undo offer(Segment /*segment*/) override { return {}; }
  [[nodiscard]] Bytes export_handle(Segment /*segment*/) const override {
    return to_wire(export_handle_);
  }

  Undo map_peer(int slot, ByteView export_handle, Segment /*segment*/,
                Deadline /*deadline*/) override {
    if (heaps_.contains(slot)) return {};
    const ContextScope scope(gpu_.context());
    const auto theirs = from_wire<IpcExportHandle>(export_handle);
    CUdeviceptr peer = 0;
    check(driver().cuIpcOpenMemHandle(&peer, theirs.allocation, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS),
          "opening the peer's heap by CUDA IPC");
    heaps_[slot] = peer + theirs.heap_offset;
    return gpu_.context().undo([this, slot, peer] {
      driver().cuIpcCloseMemHandle(peer);
      heaps_.erase(slot);
    });
  }

  [[nodiscard]] std::ptrdiff_t distance_to(int slot) const override {
    return static_cast<std::ptrdiff_t>(heaps_.at(slot) - base_);
  }

 private:
  /// In place of any earlier allocation.
  CUdeviceptr allocate(std::size_t bytes) {
    allocation_ = {};
    CUdeviceptr start = 0;
    check_allocation(driver().cuMemAlloc(&start, bytes), gpu_, bytes,
                     "; lower NVSHMEM_SYMMETRIC_SIZE");
    allocation_ = gpu_.context().undo([start] { driver().cuMemFree(start); });
    return start;
  }

  Gpu gpu_;
  CUdeviceptr base_ = 0;
  IpcExportHandle export_handle_{};
  std::map<int, CUdeviceptr> heaps_;
  Undo allocation_;
};

}  // namespace

std::unique_ptr<HeapMemory> make_ipc_memory(const Gpu& gpu, PeerVaRange va_range) {
  return std::make_unique<IpcMemory>(gpu, va_range);
}

}  // namespace warpshmem
