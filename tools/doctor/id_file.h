// Joining a job through a file, for launchers that only number their processes.
#pragma once

#include <filesystem>
#include <memory>

#include "runtime/base/settings.h"
#include "runtime/control/control.h"

namespace warpshmem::doctor {

/// Rank 0 leaves a unique id at `path`, which every host must see, until all ranks have joined.
/// It never replaces a file. The ranks come from torchrun's variables, or else from srun's.
[[nodiscard]] std::unique_ptr<Control> join_by_id_file(const Settings& settings,
                                                       const std::filesystem::path& path);

}  // namespace warpshmem::doctor
