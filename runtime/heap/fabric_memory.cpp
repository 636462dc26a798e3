#include "runtime/heap/cuda_memory.h"
#include "runtime/heap/vmm_mapper.h"
#include "warpshmem/primitives/basics.h"

namespace warpshmem {
namespace {

/// Its slots are laid out as those of a node are. A segment's handle serves the PEs of our own node
/// too, and for as long as the segment lasts, so nothing need be offered.
class FabricMemory final : public HeapMemory {
 public:
  FabricMemory(const Gpu& gpu, PeerVaRange va_range)
      : mapper_(gpu, kByFabric),
        slot_(va_range.slot),
        stride_(static_cast<std::ptrdiff_t>(round_up(va_range.span, kSlotAlignment))),
        range_(mapper_.reserve(static_cast<std::size_t>(stride_ * va_range.slots))) {}

  [[nodiscard]] char* base() const override { return range_.start + slot_ * stride_; }

  Undo commit(Segment segment) override { return mapper_.commit(base() + segment.offset, segment); }

  Undo register_buffer(Segment segment, void* buffer) override {
    return mapper_.register_buffer(base() + segment.offset, segment, buffer);
  }

  Undo offer(Segment /*segment*/) override { return {}; }

  [[nodiscard]] Bytes export_handle(Segment segment) const override {
    return to_wire(mapper_.share_with_fabric(base() + segment.offset));
  }

  Undo map_peer(int slot, ByteView export_handle, Segment segment, Deadline /*deadline*/) override {
    return mapper_.map(base() + distance_to(slot) + segment.offset, segment,
                       from_wire<FabricHandle>(export_handle));
  }

  [[nodiscard]] std::ptrdiff_t distance_to(int slot) const override {
    return (slot - slot_) * stride_;
  }

 private:
  VmmMapper mapper_;
  int slot_;
  std::ptrdiff_t stride_;
  Mapper::Reservation range_;
};

}  // namespace

std::unique_ptr<HeapMemory> make_fabric_memory(const Gpu& gpu, PeerVaRange va_range) {
  return std::make_unique<FabricMemory>(gpu, va_range);
}

}  // namespace warpshmem
