// The threads of a warp that happen to make a call at the same time, and can share its cost. On a
// CPU a thread is always alone.
#pragma once

#include "basics.h"

namespace warpshmem {

class CoalescedGroup {
 public:
  /// Those that are here now with the same `key`.
  static WARPSHMEM_INLINE CoalescedGroup alike([[maybe_unused]] uint64_t key) {
#ifdef __CUDA_ARCH__
    return CoalescedGroup(__match_any_sync(__activemask(), key));
#else
    return CoalescedGroup(1);
#endif
  }

  /// The caller's place in its whole warp.
  static WARPSHMEM_INLINE unsigned own_number() { return lanes_in(lower_lanes()); }

  /// These, if `first` grows by `step` from each to the next. Otherwise the caller alone.
  [[nodiscard]] WARPSHMEM_INLINE CoalescedGroup
  if_consecutive([[maybe_unused]] uint64_t first, [[maybe_unused]] unsigned step) const {
#ifdef __CUDA_ARCH__
    int all_agree = 0;
    __match_all_sync(mask_, first - place() * step, &all_agree);
    if (all_agree == 0) return CoalescedGroup(lower_lanes() + 1);
#endif
    return *this;
  }

  [[nodiscard]] WARPSHMEM_INLINE unsigned count() const { return lanes_in(mask_); }
  [[nodiscard]] WARPSHMEM_INLINE unsigned place() const { return lanes_in(mask_ & lower_lanes()); }

  [[nodiscard]] WARPSHMEM_INLINE bool is_first() const { return (mask_ & lower_lanes()) == 0; }

  /// A barrier among them that also orders their memory accesses.
  WARPSHMEM_INLINE void sync() const {
#ifdef __CUDA_ARCH__
    __syncwarp(mask_);
#endif
  }

  /// The `value` of the one in place 0.
  [[nodiscard]] WARPSHMEM_INLINE uint64_t from_first(uint64_t value) const {
#ifdef __CUDA_ARCH__
    return __shfl_sync(mask_, value, __ffs(static_cast<int>(mask_)) - 1);
#else
    return value;
#endif
  }

 private:
  explicit WARPSHMEM_INLINE CoalescedGroup(unsigned mask) : mask_(mask) {}

  static WARPSHMEM_INLINE unsigned lanes_in(unsigned mask) {
#ifdef __CUDA_ARCH__
    return __popc(mask);
#else
    return mask;
#endif
  }

  static WARPSHMEM_INLINE unsigned lower_lanes() {
    unsigned lanes = 0;
#ifdef __CUDA_ARCH__
    asm volatile("mov.u32 %0, %%lanemask_lt;" : "=r"(lanes));
#endif
    return lanes;
  }

  unsigned mask_;
};

}  // namespace warpshmem
