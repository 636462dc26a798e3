// Moves data over every route of a job, and checks it.
#pragma once

#include <string>
#include <vector>

#include "core/job/resources.h"
#include "tools/doctor/child_runner.h"

namespace warpshmem::doctor {

/// What one PE did and found.
struct Traffic {
  std::size_t bytes = 0;  ///< of each put and get
  int transfers = 0;      ///< its puts, and as many gets
  int atomics = 0;
  std::vector<std::string> faults;
};

/// Collective. Every PE puts to, gets from and adds to every PE, itself included. `world`
/// synchronizes over the control connections, so that a broken route cannot hide itself.
[[nodiscard]] Traffic try_every_route(Resources& resources, OobGroup& world, const Emit& emit);

}  // namespace warpshmem::doctor
