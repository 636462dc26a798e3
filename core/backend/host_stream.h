// The stream that carries the host's own calls, and the pinned memory that they go through.
// Callers hold a ContextScope.
#pragma once

#include <cstddef>
#include <mutex>

#include "runtime/base/undo.h"
#include "runtime/cuda/gpu.h"
#include "transports/host_pages.h"
#include "warpshmem/state/state.h"

namespace warpshmem {

class HostStream {
 public:
  static constexpr std::size_t kBounceBytes = std::size_t{256} << 10;
  static constexpr std::size_t kRelayBytes = std::size_t{1} << 20;

  /// The bounce buffer, held by one thread at a time.
  struct Bounce {
    std::unique_lock<std::mutex> lock;
    char* bytes;
  };

  explicit HostStream(const Gpu& gpu);

  [[nodiscard]] CUstream handle() const { return stream_; }
  [[nodiscard]] Reports* reports() const { return &pinned_->reports; }
  [[nodiscard]] Bounce bounce() { return {std::unique_lock(mutex_), pinned_->bounce}; }

  static void copy(CUstream stream, void* to, const void* from, std::size_t bytes);
  static void synchronize(CUstream stream);

  /// Copies between plain host memory and the GPU, and waits.
  void read(CUstream stream, void* to, const void* from, std::size_t bytes);
  void write(void* to, const void* from, std::size_t bytes);

  /// Queues a copy within this GPU, of at most kRelayBytes, by way of host memory. CUDA would use a
  /// kernel, which waits while the program's kernels fill the GPU.
  void relay(void* to, const void* from, std::size_t bytes);

 private:
  struct Pinned {
    Reports reports;
    alignas(256) char bounce[kBounceBytes];
    char relay[kRelayBytes];
  };

  HostPages pages_;  ///< not CUDA's, since our threads read the reports after a reset too
  Pinned* pinned_;
  Undo pinning_;
  CUstream stream_ = nullptr;
  std::mutex mutex_;
  std::mutex relay_mutex_;
  Undo own_stream_;
};

}  // namespace warpshmem
