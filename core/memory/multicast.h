// The multicast addresses of the heap, which nvshmemx_mc_ptr gives. Each load/store domain has one
// multicast object, or else none of the job's has.
#pragma once

#include <atomic>
#include <memory>
#include <span>

#include "core/backend/device.h"
#include "runtime/control/oob_group.h"
#include "runtime/heap/heap_layout.h"

namespace warpshmem {

class Multicast {
 public:
  /// All of it outlives the Multicast.
  struct Context {
    const TransportContext& job;
    OobGroup& world;
    Device& device;
    const std::vector<int>& domains;  ///< as Network gives them
    std::span<const Processor> processors;
  };

  /// Collective. Whatever fails only turns multicast off.
  Multicast(const Context& context, const HeapLayout& layout);

  /// Why some allocations, or all, have no multicast address; empty if all have.
  [[nodiscard]] const std::string& limit() const { return limit_; }
  /// Any thread may ask.
  [[nodiscard]] MulticastRange range() const {
    return {distance_, layout_.allocations.offset, end_};
  }

  /// Collective, for the segment by which the heap has just grown. Gives false if the addresses end
  /// where it begins, so that no allocation may reach into it from the one before.
  [[nodiscard]] bool extend(Segment segment);

 private:
  [[nodiscard]] const char* obstacle() const;
  void open();
  void test();
  void bind(Segment segment, const char* purpose);

  Context context_;
  HeapLayout layout_;
  std::string limit_;
  std::unique_ptr<MulticastObject> object_;
  std::vector<Undo> bindings_;
  std::ptrdiff_t distance_ = 0;
  std::atomic<std::size_t> end_ = 0;
};

}  // namespace warpshmem
