// Heap memory whose mappings can outlive the job, for the sake of pointers that a program has
// handed to code which it does not control.
#pragma once

#include <memory>
#include <vector>

#include "runtime/heap/heap_memory.h"

namespace warpshmem {

/// What lasts until the job and every hold have let go.
struct HeldMappings {
  std::unique_ptr<HeapMemory> memory;
  std::vector<Undo> put_off;  ///< dropped before `memory`, which gave them
};

class HoldableMemory final : public HeapMemory {
 public:
  explicit HoldableMemory(std::unique_ptr<HeapMemory> memory) { held_->memory = std::move(memory); }

  /// While a copy of this lives, nothing is unmapped, except to make room for a new mapping.
  [[nodiscard]] const std::shared_ptr<HeldMappings>& hold() const { return held_; }

  [[nodiscard]] char* base() const override { return held_->memory->base(); }
  [[nodiscard]] bool joins_segments() const override { return held_->memory->joins_segments(); }
  [[nodiscard]] Bytes export_handle() const override { return held_->memory->export_handle(); }
  [[nodiscard]] std::size_t untouched_bytes() const override {
    return held_->memory->untouched_bytes();
  }
  [[nodiscard]] std::ptrdiff_t distance_to(int slot) const override {
    return held_->memory->distance_to(slot);
  }

  Undo commit(Segment segment) override { return holdable(with_room().commit(segment)); }
  Undo register_buffer(Segment segment, void* buffer) override {
    return holdable(with_room().register_buffer(segment, buffer));
  }
  Undo map_peer(int slot, ByteView export_handle, Segment segment, Deadline deadline) override {
    return holdable(with_room().map_peer(slot, export_handle, segment, deadline));
  }
  void discard(Segment segment) noexcept override { with_room().discard(segment); }
  Undo offer(Segment segment) override { return held_->memory->offer(segment); }

 private:
  /// What was put off while the job still runs is a failed growth or a buffer that was given back,
  /// and its addresses may be wanted again.
  HeapMemory& with_room() {
    held_->put_off.clear();
    return *held_->memory;
  }

  Undo holdable(Undo mapping) {
    return Undo([this, shared = std::make_shared<Undo>(std::move(mapping))] {
      Undo unmap = std::move(*shared);
      if (held_.use_count() > 1) held_->put_off.push_back(std::move(unmap));
    });
  }

  std::shared_ptr<HeldMappings> held_ = std::make_shared<HeldMappings>();
};

}  // namespace warpshmem
