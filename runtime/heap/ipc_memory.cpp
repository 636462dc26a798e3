#include <map>

#include "runtime/heap/cuda_memory.h"

namespace warpshmem {
namespace {

/// The whole span is backed from the start, so segments only mark which parts are in use.
class IpcMemory final : public HeapMemory {
 public:
  IpcMemory(const Gpu& gpu, Window window) : gpu_(gpu) {
    const ContextScope scope(gpu_);
    check_allocation(driver().cuMemAlloc(&base_, window.span), gpu, window.span,
                     "; lower NVSHMEM_SYMMETRIC_SIZE");
    allocation_ = in_context([this] { driver().cuMemFree(base_); });
    check(driver().cuIpcGetMemHandle(&handle_, base_), "sharing the heap by CUDA IPC");
    heaps_[window.slot] = base_;
  }

  [[nodiscard]] char* base() const override { return from_device(base_); }
  Undo back(Segment /*segment*/) override { return {}; }
  [[nodiscard]] Bytes ticket() const override { return to_wire(handle_); }

  Undo map_peer(int slot, ByteView ticket, Segment /*segment*/) override {
    if (heaps_.contains(slot)) return {};
    const ContextScope scope(gpu_);
    CUdeviceptr peer = 0;
    check(driver().cuIpcOpenMemHandle(&peer, from_wire<CUipcMemHandle>(ticket),
                                      CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS),
          "opening the peer's heap by CUDA IPC");
    heaps_[slot] = peer;
    return in_context([this, slot, peer] {
      driver().cuIpcCloseMemHandle(peer);
      heaps_.erase(slot);
    });
  }

  [[nodiscard]] std::ptrdiff_t distance_to(int slot) const override {
    return static_cast<std::ptrdiff_t>(heaps_.at(slot) - base_);
  }

 private:
  Undo in_context(std::function<void()> action) {
    return Undo([this, action = std::move(action)] {
      const ContextScope scope(gpu_);
      action();
    });
  }

  Gpu gpu_;
  CUdeviceptr base_ = 0;
  CUipcMemHandle handle_{};
  std::map<int, CUdeviceptr> heaps_;
  Undo allocation_;
};

}  // namespace

std::unique_ptr<HeapMemory> make_ipc_memory(const Gpu& gpu, Window window) {
  return std::make_unique<IpcMemory>(gpu, window);
}

}  // namespace warpshmem
