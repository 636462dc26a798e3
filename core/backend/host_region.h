// The region that the host's calls are in, if any.
#pragma once

#include "runtime/base/error.h"
#include "warpshmem/operations/regions.h"

namespace warpshmem {

class HostRegion {
 public:
  /// Gives the region's handle.
  [[nodiscard]] std::uint64_t start(std::uint32_t hints) {
    require_known(hints);
    if (handle_ != 0) {
      throw Error(Status::invalid_value, "regions do not nest, and the host is in one already");
    }
    return handle_ = ++regions_ * (BlockRegion::kKnownHints + 1) + hints;
  }

  void stop(std::uint64_t handle) {
    if (handle_ == 0) throw Error(Status::invalid_value, "the host is in no region");
    if (handle != handle_) {
      throw Error(Status::invalid_value, "the open region has the handle ", handle_, ", not ",
                  handle);
    }
    handle_ = 0;
  }

  [[nodiscard]] bool has_hints(std::uint32_t hints) const {
    require_known(hints);
    return BlockRegion::has_hints(handle_, hints);
  }
  [[nodiscard]] bool batches() const { return has_hints(NVSHMEMX_REGION_HINT_BATCH_RMA); }

 private:
  static void require_known(std::uint32_t hints) {
    if ((hints & ~BlockRegion::kKnownHints) == 0) return;
    throw Error(Status::invalid_value, "the hints are ", hints,
                ", but the only one is NVSHMEMX_REGION_HINT_BATCH_RMA (1)");
  }

  std::uint64_t handle_ = 0;
  std::uint64_t regions_ = 0;
};

}  // namespace warpshmem
