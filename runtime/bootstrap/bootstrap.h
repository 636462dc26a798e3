// The ways into a job. Each gives a connected Control within `settings.timeout`, or throws.
#pragma once

#include <array>
#include <cstddef>
#include <memory>

#include "runtime/base/settings.h"
#include "runtime/control/control.h"

namespace warpshmem {

/// The payload of nvshmemx_uniqueid_t: where its maker listens, and the job's token.
using UniqueId = std::array<std::byte, 124>;

inline constexpr std::size_t kMostUnusedIds = 8;

/// Starts to listen. The process that makes an id must be a PE, of any rank, of the job that uses
/// it. An id serves one job, and lapses once its maker holds kMostUnusedIds newer unused ones.
[[nodiscard]] UniqueId make_unique_id(const Settings& settings);

[[nodiscard]] std::unique_ptr<Control> join_by_unique_id(const Settings& settings,
                                                         const UniqueId& id, int rank, int size);

/// `communicator` points at an MPI_Comm of the MPI library that the program has loaded.
[[nodiscard]] std::unique_ptr<Control> join_by_mpi(const Settings& settings,
                                                   const void* communicator);

/// Detects the launcher: warpshmem-run, PMIx, an initialised MPI or PMI-1. None gives one PE.
[[nodiscard]] std::unique_ptr<Control> join_by_launcher(const Settings& settings);

/// Whether this process has had a session with a PMIx server, and the server has hung up.
[[nodiscard]] bool has_lost_pmix_server();

/// Tells the launcher that this process ends in good order. It runs by itself at a normal exit;
/// call it before _exit(0).
void release_launcher() noexcept;

}  // namespace warpshmem
