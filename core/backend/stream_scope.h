// Makes the right context current for a call, so that its stream means what the caller meant.
#pragma once

#include <optional>

#include "core/backend/operations.h"
#include "runtime/cuda/gpu.h"

namespace warpshmem {

/// A default stream is that of the caller's current context. A green context shares the memory and
/// the kernels of the PE's, so the call runs in it. Any other does not, so the call runs on the
/// default stream of the PE's context, and the caller's is ordered before and after that.
class StreamScope {
 public:
  /// Throws if the PE's context is gone.
  StreamScope(const Gpu& gpu, OptionalStream on_stream);
  ~StreamScope();

 private:
  std::optional<ContextScope> entered_;
  CUcontext foreign_ = nullptr;
  CUstream stream_ = nullptr;
};

/// The SMs that a kernel on `stream` can use. The caller holds a StreamScope.
[[nodiscard]] int multiprocessors_of(const Gpu& gpu, CUstream stream);

}  // namespace warpshmem
