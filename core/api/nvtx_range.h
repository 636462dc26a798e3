// Shows each host call to a profiler.
#pragma once

namespace warpshmem {

/// An NVTX range in the domain "warpshmem". Without a profiler it costs a test of one pointer.
class NvtxRange {
 public:
  explicit NvtxRange(const char* call) noexcept;
  NvtxRange(const NvtxRange&) = delete;
  NvtxRange& operator=(const NvtxRange&) = delete;
  ~NvtxRange();  // NOLINT(performance-trivially-destructible): empty only without NVTX
};

}  // namespace warpshmem
