// The host memory that chunks pass through. All transfers of a process share one bounded pool, and
// it is kept, because pinning is slow and unpinning waits for the program's kernels.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <list>
#include <mutex>

#include "core/storage/buffer.h"

namespace warpshmem::storage {

/// Room for two chunks.
class Stage {
 public:
  explicit Stage(std::size_t chunk_bytes);

  [[nodiscard]] std::size_t chunk_bytes() const { return chunk_bytes_; }
  [[nodiscard]] char* half(int index) const { return start_ + index * chunk_bytes_; }
  void prepare_for(const Buffer& buffer);

 private:
  std::size_t chunk_bytes_;
  char* start_ = nullptr;
  bool is_prepared_ = false;
  Undo mapping_;
  Undo pinning_;
};

class StagePool {
 public:
  /// This leaves a quarter of 256 MiB for the threads and the driver.
  static constexpr std::size_t kMostBytes = std::size_t{192} << 20;

  class Lease {
   public:
    /// Waits for room, behind those who asked earlier.
    explicit Lease(std::size_t chunk_bytes);
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();

    Stage* operator->() { return &held_.front(); }
    /// Whether another thread waits for room.
    [[nodiscard]] bool is_wanted() const;

   private:
    StagePool& pool_ = instance();
    std::list<Stage> held_;
  };

 private:
  [[nodiscard]] static StagePool& instance();
  bool try_acquire(std::size_t chunk_bytes, std::list<Stage>& to);

  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Stage> idle_;
  std::size_t bytes_ = 0;
  std::uint64_t asked_ = 0;
  std::uint64_t served_ = 0;
};

}  // namespace warpshmem::storage
