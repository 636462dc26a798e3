// Registering a heap does not show that a NIC can reach it. So on each rail, init writes from our
// heap to a peer's, reads that back into ours, and compares.
#pragma once

#include <atomic>

#include "transports/host_pages.h"
#include "transports/proxy/direct_path.h"

namespace warpshmem::proxy {

class RmaTrial {
 public:
  static constexpr std::size_t kTrialBytes = 4096;

  struct Parts {
    const HeapMap& heap;
    DirectPath& direct;
    Mover& mover;
    GpuAccess* gpu;
    const HostPages& copies;  ///< of twice kTrialBytes
  };

  /// It overwrites the first three pages of 4 KiB from `offset`: one in the heap of `pe`, to which
  /// no other PE may write, and the others in ours.
  RmaTrial(Parts parts, int pe, std::size_t rails, std::uint64_t offset);

  /// Tells whether it did anything. Throws if other data comes back.
  bool step();
  /// For any thread.
  [[nodiscard]] bool has_passed() const { return has_passed_; }

 private:
  enum class Next : std::uint8_t { fill, write, read, copy_out, compare };

  bool start(bool writes, std::uint64_t local, Next then);

  Parts parts_;
  int pe_;
  std::size_t rails_;
  std::uint64_t offset_;
  std::size_t rail_ = 0;
  std::size_t bytes_ = 0;  ///< that one transfer moves
  Next next_ = Next::fill;
  Mark ready_;
  std::atomic<bool> has_passed_ = false;
};

}  // namespace warpshmem::proxy
