#include "runtime/heap/peer_va_range.h"

#include "runtime/net/descriptor_exchange.h"
#include "warpshmem/primitives/basics.h"

namespace warpshmem {
namespace {

class WindowMemory final : public HeapMemory {
 public:
  WindowMemory(std::unique_ptr<Mapper> mapper, Window window)
      : mapper_(std::move(mapper)),
        slot_(window.slot),
        stride_(static_cast<std::ptrdiff_t>(round_up(window.span, kSlotAlignment))),
        range_(mapper_->reserve(static_cast<std::size_t>(stride_ * window.slots))) {}

  [[nodiscard]] char* base() const override { return range_.start + slot_ * stride_; }
  [[nodiscard]] bool joins_segments() const override { return mapper_->joins_segments(); }

  Undo back(Segment segment) override { return mapper_->back(base() + segment.offset, segment); }

  Undo adopt(Segment segment, void* buffer) override {
    return mapper_->adopt(base() + segment.offset, segment, buffer);
  }

  void discard(Segment segment) noexcept override { mapper_->discard(segment); }
  [[nodiscard]] std::size_t untouched_bytes() const override { return mapper_->untouched_bytes(); }

  Undo offer(Segment segment) override {
    return server_.offer(segment.offset, mapper_->share(base() + segment.offset));
  }

  [[nodiscard]] Bytes ticket() const override { return to_wire(server_.ticket()); }

  Undo map_peer(int slot, ByteView ticket, Segment segment, Deadline deadline) override {
    const FileDescriptor memory =
        fetch_descriptor(from_wire<DescriptorTicket>(ticket), segment.offset, deadline);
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

std::unique_ptr<HeapMemory> make_window_memory(std::unique_ptr<Mapper> mapper, Window window) {
  return std::make_unique<WindowMemory>(std::move(mapper), window);
}

}  // namespace warpshmem
