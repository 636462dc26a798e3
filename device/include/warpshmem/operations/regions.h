// Regions: stretches of a block's calls in which a network may hold back nonblocking puts and gets,
// to send them together.
#pragma once

#include "../primitives/block_identity.h"
#include "../primitives/counter.h"
#include "../state/state.h"
#include "../types/regions.h"
#include "requests.h"

namespace warpshmem {

/// The open regions, by a hash of their blocks. A word is 0, or the handle of a region.
struct RegionTable {
  /// In the first page of the heap, which the library clears.
  static constexpr size_t kHeapOffset = size_t{1664} << 10;
  static constexpr unsigned kBucketBits = 10;
  static constexpr unsigned kWays = 8;

  uint64_t words[kWays << kBucketBits];
};

/// One block's entry. Only that block writes it, and synchronises before it reads it.
class BlockRegion {
 public:
  static constexpr uint32_t kKnownHints = NVSHMEMX_REGION_HINT_BATCH_RMA;

  WARPSHMEM_INLINE BlockRegion(const DeviceState& state, uint64_t block)
      : bucket_(reinterpret_cast<RegionTable*>(state.heap + RegionTable::kHeapOffset)->words +
                (block * 0x9e3779b97f4a7c15 >> (64 - RegionTable::kBucketBits)) *
                    RegionTable::kWays),
        key_(block << 2 | 2) {}

  /// Gives 0 outside a region.
  [[nodiscard]] WARPSHMEM_INLINE uint64_t handle() const {
    uint64_t found = 0;
    WARPSHMEM_UNROLL
    for (unsigned way = 0; way < RegionTable::kWays; ++way) {
      const uint64_t word = load_relaxed(bucket_ + way, 8);
      if ((word & ~uint64_t{kKnownHints}) == key_) found = word;
    }
    return found;
  }

  /// A handle holds its region's hints in its low bits.
  static WARPSHMEM_INLINE bool has_hints(uint64_t handle, uint32_t hints) {
    return handle != 0 && (handle & hints) == hints;
  }

  /// Does nothing if the bucket is full.
  WARPSHMEM_INLINE void open(uint32_t hints) const { replace(0, key_ | hints); }
  WARPSHMEM_INLINE void close(uint64_t handle) const { replace(handle, 0); }

 private:
  WARPSHMEM_INLINE void replace(uint64_t before, uint64_t after) const {
    WARPSHMEM_NO_UNROLL
    for (unsigned way = 0; way < RegionTable::kWays; ++way) {
      if (compare_exchange(bucket_[way], before, after)) return;
    }
  }

  uint64_t* bucket_;
  uint64_t key_;
};

/// Looking for its region would change the code of every nonblocking call, so a file asks for that.
#if defined(WARPSHMEM_REGIONS) && defined(__CUDA_ARCH__)
constexpr bool kBatchesInRegions = true;
#else
constexpr bool kBatchesInRegions = false;
#endif

/// What a put or a get of a kernel becomes. The library does this for the host's calls.
WARPSHMEM_INLINE Completion batched_in_region([[maybe_unused]] const DeviceState& state,
                                              Completion completion) {
  if constexpr (kBatchesInRegions) {
    if (completion == Completion::at_quiet &&
        BlockRegion::has_hints(BlockRegion(state, block_identity()).handle(),
                               NVSHMEMX_REGION_HINT_BATCH_RMA)) {
      return Completion::batched;
    }
  }
  return completion;
}

}  // namespace warpshmem
