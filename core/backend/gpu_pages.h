// Launches the kernels that put to a window and get from it. Callers hold a StreamScope.
#pragma once

#include <atomic>
#include <vector>

#include "core/backend/gpu_requests.h"

namespace warpshmem {

class GpuPages {
 public:
  explicit GpuPages(const GpuParts& parts) : parts_(parts) {}

  /// As Operations::move_pages().
  void move(CUstream stream, const WindowState& window, const WindowPart& part,
            const PageTransfer& pages) const;
  /// One that the network of all windows reaches.
  void use_bounce_buffer(BounceBuffer* buffer) { bounce_buffer_ = buffer; }

 private:
  void launch(CUstream stream, const WindowState& window, const WindowPart& part,
              const PageTransfer& pages) const;
  void move_by_host(CUstream stream, const WindowState& window, const WindowPart& part,
                    const PageTransfer& pages) const;
  /// A copy of the list, once the stream has come to it.
  [[nodiscard]] std::vector<std::uint64_t> read_indices(CUstream stream, PageIndices indices,
                                                        std::size_t count) const;

  GpuParts parts_;
  std::atomic<BounceBuffer*> bounce_buffer_ = nullptr;
};

}  // namespace warpshmem
