// Moves bytes between the proxy's pinned buffers and other memory: by the CPU and at once in host
// memory, and through a copy queue on the GPU, which gets them in batches.
#pragma once

#include <vector>

#include "transports/gpu_access.h"

namespace warpshmem::proxy {

/// A point in a Mover's work.
class Mark {
 public:
  Mark() = default;
  Mark(CopyQueue& queue, std::uint64_t number) : queue_(&queue), number_(number) {}

  /// For work that a Mover has not been given yet. Whoever gives it replaces the mark.
  [[nodiscard]] static Mark never() {
    Mark mark;
    mark.number_ = 1;
    return mark;
  }

  [[nodiscard]] bool reached() const {
    return queue_ == nullptr ? number_ == 0 : queue_->reached(number_);
  }

 private:
  CopyQueue* queue_ = nullptr;
  std::uint64_t number_ = 0;
};

/// Memory, and who can copy it.
struct Location {
  char* address = nullptr;
  bool on_host = true;
  /// GPU memory of the program's context. Only copies reach it, and none may span two allocations.
  bool is_foreign = false;

  [[nodiscard]] Location operator+(std::size_t bytes) const {
    return {address + bytes, on_host, is_foreign};
  }
};

class Mover {
 public:
  /// `gpu` is null on the CPU backend.
  explicit Mover(GpuAccess* gpu) : queue_(gpu == nullptr ? nullptr : gpu->make_queue()) {}

  /// An aligned scalar is read whole.
  void read(std::byte* buffer, Location from, std::size_t bytes);
  void write(Location to, const std::byte* buffer, std::size_t bytes);
  /// Writes each aligned word whole and once, since it may be a flag.
  void write_words(Location to, const std::byte* buffer, std::size_t bytes);
  /// Needs no buffer.
  void store(Location to, std::uint64_t bits, unsigned width);

  /// Later writes land after earlier ones. Writes that overlap always do.
  void order();
  /// Reached once all that came before it is done.
  [[nodiscard]] Mark mark();

 private:
  CopyQueue& queue();
  void copy(bool writes, void* to, const void* from, std::size_t bytes, bool may_join);
  [[nodiscard]] bool batch_overlaps();
  void submit_batch();

  std::unique_ptr<CopyQueue> queue_;
  std::vector<Rows> batch_;    ///< copies that later ones may still join
  bool batch_writes_ = false;  ///< all of them; else they all read
  std::vector<std::pair<std::size_t, std::size_t>> targets_;  ///< starts and ends, for a moment
  std::size_t stores_ = 0;                                    ///< since the last mark
  Mark last_mark_;
  bool has_unmarked_work_ = false;
};

}  // namespace warpshmem::proxy
