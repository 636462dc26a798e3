// The trial job: it starts as a program's would, gathers every host's facts, and tries every route.
#pragma once

#include <optional>

#include "runtime/base/settings.h"
#include "tools/doctor/child_runner.h"
#include "tools/doctor/validate/validation.h"

namespace warpshmem::doctor {

struct TrialPlan {
  Seconds timeout;
  std::string id_file;  ///< if not empty, the PEs join by it
  std::optional<ValidationTimes> validation;
};

struct Trial {
  /// This process's PE, or -1 if the job did not form.
  int pe = -1;
  /// On PE 0, the facts of all hosts with their "node" and "pes"; else those of this host.
  Json hosts;
  /// As much as is known of "pes", "backend", "gpus", "nvlink", "routes" and "checked".
  Json job;
  /// With --validate, at least a "verdict"; else null.
  Json validation;
  /// Why a job cannot run. The library's own sentences are kept as they are.
  std::vector<std::string> errors;
  std::vector<std::string> warnings;
};

/// Collective. `host` has this host's facts.
[[nodiscard]] Trial run_trial(ChildRunner& runner, const Json& host, const TrialPlan& plan);

}  // namespace warpshmem::doctor
