#include "runtime/heap/window_memory.h"

#include "warpshmem/primitives/basics.h"

namespace warpshmem {
namespace {

class WindowMemory final : public HeapMemory {
 public:
  WindowMemory(std::unique_ptr<Mapper> mapper, Window window, Seconds timeout)
      : mapper_(std::move(mapper)),
        slot_(window.slot),
        stride_(static_cast<std::ptrdiff_t>(round_up(window.span, kSlotAlignment))),
        timeout_(timeout),
        range_(mapper_->reserve(static_cast<std::size_t>(stride_ * window.slots))) {}

  [[nodiscard]] char* base() const override { return range_.start + slot_ * stride_; }
  [[nodiscard]] bool joins_segments() const override { return mapper_->joins_segments(); }

  Undo back(Segment segment) override { return place(segment, mapper_->create(segment.bytes)); }

  Undo adopt(Segment segment, void* buffer) override {
    return place(segment, mapper_->describe(buffer, segment.bytes));
  }

  [[nodiscard]] Bytes ticket() const override { return to_wire(server_.ticket()); }

  Undo map_peer(int slot, ByteView ticket, Segment segment) override {
    const FileDescriptor memory = fetch_descriptor(from_wire<DescriptorTicket>(ticket),
                                                   segment.offset, Deadline::after(timeout_));
    return mapper_->map(base() + distance_to(slot) + segment.offset, segment.bytes, memory);
  }

  [[nodiscard]] std::ptrdiff_t distance_to(int slot) const override {
    return (slot - slot_) * stride_;
  }

 private:
  Undo place(Segment segment, FileDescriptor memory) {
    Undo mapping = mapper_->map(base() + segment.offset, segment.bytes, memory);
    return std::move(mapping).then(server_.offer(segment.offset, std::move(memory)));
  }

  std::unique_ptr<Mapper> mapper_;
  int slot_;
  std::ptrdiff_t stride_;
  Seconds timeout_;
  Mapper::Reservation range_;
  DescriptorServer server_;
};

}  // namespace

std::unique_ptr<HeapMemory> make_window_memory(std::unique_ptr<Mapper> mapper, Window window,
                                               Seconds timeout) {
  return std::make_unique<WindowMemory>(std::move(mapper), window, timeout);
}

}  // namespace warpshmem
