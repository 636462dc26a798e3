// CUDA contexts, and what a thread must do to use one.
#pragma once

#include <functional>

#include "runtime/base/undo.h"
#include "runtime/cuda/driver.h"

namespace warpshmem {

/// A handle on a context that the program may destroy at any time, as cudaDeviceReset does. The
/// driver crashes on the streams and events of such a context, and reuses its addresses.
class Context {
 public:
  Context() = default;
  explicit Context(CUcontext handle);

  [[nodiscard]] CUcontext handle() const { return handle_; }
  /// Unlike the handle, this differs after a reset.
  [[nodiscard]] unsigned long long id() const { return id_; }
  [[nodiscard]] bool is_gone() const;
  /// Throws if it is gone.
  void require() const;

  /// Runs `release` in the context, unless that is gone and has taken the resource with it.
  [[nodiscard]] Undo undo(std::function<void()> release) const;

 private:
  CUcontext handle_ = nullptr;
  unsigned long long id_ = 0;
};

/// Null if the calling thread has none.
[[nodiscard]] CUcontext current_context();

/// Such a handle names a stream of whichever context is current.
[[nodiscard]] inline bool is_default_stream(CUstream stream) {
  return stream == nullptr || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
}

/// Null unless `stream` is of a green context: one that has a part of the primary context's SMs.
[[nodiscard]] CUgreenCtx_st* green_context_of(CUstream stream);

/// Makes a context current for a scope, whichever thread calls.
class ContextScope {
 public:
  /// It cannot fail by itself.
  explicit ContextScope(CUcontext context);
  /// Throws if the context is gone.
  explicit ContextScope(const Context& context);
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope();

 private:
  const Driver& cuda_ = driver();
  bool pushed_;
};

/// In CUDA's default mode, a thread that waits for a stream or an event invalidates any graph that
/// is being captured in the process. Within this scope it does not.
class RelaxedCaptureScope {
 public:
  RelaxedCaptureScope() { cuda_.cuThreadExchangeStreamCaptureMode(&mode_); }
  RelaxedCaptureScope(const RelaxedCaptureScope&) = delete;
  RelaxedCaptureScope& operator=(const RelaxedCaptureScope&) = delete;
  ~RelaxedCaptureScope() { cuda_.cuThreadExchangeStreamCaptureMode(&mode_); }

 private:
  const Driver& cuda_ = driver();
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

/// An event with no timing.
class Event {
 public:
  explicit Event(const Context& context);

  [[nodiscard]] CUevent handle() const { return event_; }
  /// Whether the work that it was last recorded after has ended. Throws if that has failed.
  [[nodiscard]] bool is_done() const;

 private:
  CUevent event_ = nullptr;
  Undo release_;
};

}  // namespace warpshmem
