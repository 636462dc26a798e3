// Waits for the work that the program has queued on any stream, which may touch the heap.
//
// That is the work of the PE's context and its green contexts, and of the caller's current one.
// Like cudaDeviceSynchronize, await() and mark() invalidate a graph that is being captured there.
#pragma once

#include "runtime/base/deadline.h"
#include "runtime/cuda/context.h"

namespace warpshmem {

class QueuedWork {
 public:
  explicit QueuedWork(const Context& context) : context_(context), mark_(context) {}

  /// False if the driver or the context is gone, and the work with it.
  bool await() const;

  /// Replaces the mark with one after all that is queued now.
  void mark() const;
  /// Whether the work before the mark ends in time.
  [[nodiscard]] bool await_mark(Deadline deadline) const;

 private:
  void await_callers_context() const;

  Context context_;
  Event mark_;
};

}  // namespace warpshmem
