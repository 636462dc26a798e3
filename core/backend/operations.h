// How a backend carries out host and stream calls. Arguments have been checked, and remote
// addresses are symmetric ones.
#pragma once

#include <optional>
#include <span>

#include "core/backend/host_region.h"
#include "core/collectives/work.h"
#include "runtime/base/deadline.h"
#include "warpshmem/operations/wait.h"
#include "warpshmem/state/window.h"

namespace warpshmem {

/// The stream that a call is ordered on, or nothing for a call of the host itself.
using OptionalStream = std::optional<cudaStream_t>;

class Operations {
 public:
  virtual ~Operations() = default;

  /// Comes before any other call. `host_state` has routes and rings that a host thread can use.
  virtual void start(const DeviceState& state, const DeviceState& host_state) = 0;

  /// Makes a stream send no signal once a wait has given up, at the price of a kernel for each.
  virtual void guard_signals() {}

  /// Waits for the requests that have reached the proxy, and the host's to a NIC. It calls no
  /// driver, so it works at exit.
  virtual void await_proxy() = 0;

  /// Completes the host's operations, and those of kernels that have ended.
  virtual void settle() = 0;

  /// Waits for all work, the program's kernels included, so that what it uses can go.
  virtual void stop() = 0;

  /// Notes what the program has queued so far, and tells whether that ends in time. A backend with
  /// no streams has nothing queued.
  virtual void mark_queued_work() {}
  [[nodiscard]] virtual bool await_marked_work(Deadline /*deadline*/) { return true; }

  virtual void put(OptionalStream on_stream, void* to, const void* from, std::size_t bytes,
                   Target target, Completion completion) = 0;
  virtual void get(OptionalStream on_stream, void* to, const void* from, std::size_t bytes,
                   Target target, Completion completion) = 0;
  virtual void put_signal(OptionalStream on_stream, void* to, const void* from, std::size_t bytes,
                          const Signal& signal, Target target, Completion completion) = 0;
  virtual void put_strided(OptionalStream on_stream, const Strided& strided, Target target) = 0;
  virtual void get_strided(OptionalStream on_stream, const Strided& strided, Target target) = 0;
  virtual void store(OptionalStream on_stream, void* to, std::uint64_t bits, unsigned width,
                     Target target) = 0;
  virtual std::uint64_t load(OptionalStream on_stream, const void* from, unsigned width,
                             Target target) = 0;
  virtual std::uint64_t atomic(OptionalStream on_stream, const Atomic& atomic, Target target) = 0;
  virtual std::uint64_t wait(OptionalStream on_stream, const WaitCondition& condition) = 0;
  virtual void fence() = 0;
  /// Starts the host's puts and gets that were Completion::batched.
  virtual void send_held_requests() = 0;
  virtual void quiet(OptionalStream on_stream) = 0;
  virtual void collective(OptionalStream on_stream, const CollectiveWork& work) = 0;
  virtual void messages(OptionalStream on_stream, std::span<const MessageWork> works) = 0;
  /// `part` is the host's copy of the target's. Indices in GPU memory have not been checked.
  virtual void move_pages(OptionalStream on_stream, const WindowState& window,
                          const WindowPart& part, const PageTransfer& pages) = 0;
  virtual void signal_window(OptionalStream on_stream, const WindowState& window,
                             const WindowSignal& signal) = 0;

  /// Whether a collective can read and write the memory at `address`. The other two throw the
  /// reason if it cannot, and if the host cannot either.
  [[nodiscard]] virtual bool can_use(const void* /*address*/) const { return true; }
  virtual void require_usable(const void* /*address*/) const {}
  virtual void require_host_or_usable(const void* /*address*/) const {}

  [[nodiscard]] HostRegion& region() { return region_; }

 private:
  HostRegion region_;
};

}  // namespace warpshmem
