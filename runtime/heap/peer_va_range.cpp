#include "runtime/heap/peer_va_range.h"

#include "runtime/net/descriptor_exchange.h"
#include "warpshmem/primitives/basics.h"

namespace warpshmem {
namespace {

class PeerVaMemory final : public HeapMemory {
 public:
  PeerVaMemory(std::unique_ptr<Mapper> mapper, PeerVaRange va_range)
      : mapper_(std::move(mapper)),
        slot_(va_range.slot),
        stride_(static_cast<std::ptrdiff_t>(round_up(va_range.span, kSlotAlignment))),
        range_(mapper_->reserve(static_cast<std::size_t>(stride_ * va_range.slots))) {}

  [[nodiscard]] char* base() const override { return range_.start + slot_ * stride_; }
  [[nodiscard]] bool joins_segments() const override { return mapper_->joins_segments(); }

  Undo commit(Segment segment) override {
    return mapper_->commit(base() + segment.offset, segment);
  }

  Undo register_buffer(Segment segment, void* buffer) override {
    return mapper_->register_buffer(base() + segment.offset, segment, buffer);
  }

  void discard(Segment segment) noexcept override { mapper_->discard(segment); }
  [[nodiscard]] std::size_t untouched_bytes() const override { return mapper_->untouched_bytes(); }

  Undo offer(Segment segment) override {
    return server_.offer(segment.offset, mapper_->share(base() + segment.offset));
  }

  [[nodiscard]] Bytes export_handle(Segment /*segment*/) const override {
    return to_wire(server_.export_handle());
  }

  Undo map_peer(int slot, ByteView export_handle, Segment segment, Deadline deadline) override {
    const FileDescriptor memory = fetch_descriptor(from_wire<DescriptorExportHandle>(export_handle),
                                                   segment.offset, deadline);
    return mapper_->map(base() + distance_to(slot) + segment.offset, segment, memory);
  }

  [[nodiscard]] std::ptrdiff_t distance_to(int slot) const override {
    return (slot - slot_) * stride_;
  }

 private:
  std::unique_ptr<Mapper> mapper_;
  int slot_;
  std::ptrdiff_t stride_;
  Mapper::Reservation range_;
  DescriptorServer server_;
};

}  // namespace

std::unique_ptr<HeapMemory> make_peer_va_memory(std::unique_ptr<Mapper> mapper,
                                                PeerVaRange va_range) {
  return std::make_unique<PeerVaMemory>(std::move(mapper), va_range);
}

}  // namespace warpshmem
