// The kinds of caller that a job has, each of which --validate takes through its checks.
#pragma once

#include <functional>
#include <vector>

#include "core/job/job.h"
#include "tools/doctor/validate/step.h"

namespace warpshmem::doctor {

/// A PE's actors of one scope.
struct Actors {
  const char* name;  ///< as in "calls by warps"
  /// Whether each is one thread, and so makes the calls on single words.
  bool are_threads;
  /// Returns when all have played their part. A step of Check::latency has only one.
  std::function<StepResult(const Step&)> play;
  /// Null if they make no collective calls. It returns when the call has ended.
  std::function<void(const Collective&)> collective = {};
  /// Whether they also have the kinds that kernels lack.
  bool have_host_collectives = false;
  /// Whether their barrier completes the host's puts.
  bool completes_host_puts = false;
};

/// Threads of the CPU backend, which run the device code side by side.
[[nodiscard]] Actors cpu_threads(Resources& resources);

/// Host calls, or with `on_stream` that stream's, whose end `await_stream` waits for.
[[nodiscard]] Actors host_actor(Job& job, const char* name, OptionalStream on_stream,
                                const std::function<void()>& await_stream);

/// Threads, warps, blocks and a stream of the PE's GPU.
[[nodiscard]] std::vector<Actors> gpu_actors(Job& job);

/// Copies from the PE's own memory, which may be a GPU's.
void read_own(Device& device, void* to, const void* from, std::size_t bytes);

}  // namespace warpshmem::doctor
