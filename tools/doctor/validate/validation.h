// --validate: takes a job that has started through every check on every kind of route, and
// measures.
#pragma once

#include <chrono>

#include "core/job/job.h"
#include "tools/doctor/child_runner.h"

namespace warpshmem::doctor {

struct ValidationTimes {
  /// How long to go on repeating the checks. Each runs once on each kind of route, even with 0.
  Seconds load;
  /// A step that takes longer aborts the job.
  Seconds longest_step;
  /// After this none begins, whatever is left.
  std::chrono::steady_clock::time_point last_step;
};

/// Collective. It emits "validation" and "faults" as they grow. `host` has this host's facts, and
/// `gpu` is the PE's ordinal there, or -1. `world` does not depend on the routes.
void validate(Job& job, OobGroup& world, const Json& host, int gpu, const ValidationTimes& times,
              const Emit& emit);

}  // namespace warpshmem::doctor
