// What the C boundary does for the program around it: an interpreter, or a profiler.
#pragma once

#include "runtime/base/error.h"

namespace warpshmem {

/// Whether this thread is between warpshmem_try_begin and warpshmem_try_end.
[[nodiscard]] bool returns_errors() noexcept;

/// Keeps `status` for warpshmem_try_end. False if the thread is not trying.
bool record_returned_error(Status status) noexcept;

/// An NVTX range in the domain "warpshmem". Without a profiler it costs a test of one pointer.
class CallRange {
 public:
  explicit CallRange(const char* call) noexcept;
  CallRange(const CallRange&) = delete;
  CallRange& operator=(const CallRange&) = delete;
  ~CallRange();  // NOLINT(performance-trivially-destructible): empty only without NVTX
};

}  // namespace warpshmem
