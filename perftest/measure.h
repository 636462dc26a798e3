// The method: warm up, choose a batch length, poison, time several batches, check.
#pragma once

#include <optional>
#include <string>

#include "perftest/case.h"
#include "perftest/trial.h"

namespace warpshmem::perf {

struct Effort {
  int repetitions = 5;
  double batch_seconds = 0.005;
};

/// Seconds per iteration, or per one way of a ping-pong, on the slowest PE.
struct Timing {
  double median;
  double least;
  double most;
};

struct Result {
  Case measured;
  int iterations = 1;  ///< per batch
  std::optional<Timing> timing = {};
  std::optional<double> gpu_bytes = {};  ///< per PE
  Check check = Check::no_data;
};

/// What this job lacks to run the case, if anything. The same on every PE.
[[nodiscard]] std::optional<std::string> missing_for(const Case& measured, const Job& job);

/// Collective. Every PE gets the same timing and the same result of the check.
[[nodiscard]] Result measure(const Case& measured, Effort effort, Job& job);

}  // namespace warpshmem::perf
