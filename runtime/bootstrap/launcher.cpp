// The choice among the sources of ranks.

#include <array>
#include <exception>
#include <mutex>

#include "runtime/base/parse.h"
#include "runtime/bootstrap/bootstrap.h"
#include "runtime/bootstrap/rank_source.h"

namespace warpshmem {
namespace {

/// N lone processes that each believe to be the whole job give wrong results in silence.
void refuse_if_one_of_several() {
  constexpr std::array<std::pair<const char*, const char*>, 5> kSigns{{
      {"WORLD_SIZE", "under torchrun, call nvshmemx_init_attr with NVSHMEMX_INIT_WITH_UNIQUEID"},
      {"OMPI_COMM_WORLD_SIZE", "pass mpirun's PMIX_* variables on, or call MPI_Init first"},
      {"PMI_SIZE",
       "pass the launcher's PMI_FD on, use `srun --mpi=pmix` or `srun --mpi=pmi2`, or call "
       "MPI_Init first"},
      {"MPI_LOCALNRANKS", "leave out mpiexec's -pmi-port, or call MPI_Init first"},
      {"SLURM_STEP_NUM_TASKS", "use `srun --mpi=pmix` or `srun --mpi=pmi2`"},
  }};
  for (const auto& [variable, remedy] : kSigns) {
    const long count = parse_integer(environment(variable).value_or("")).value_or(1);
    if (count > 1) {
      throw Error(Status::not_supported, variable, "=", count,
                  " says that this process is one of several, but the launcher offers no way to ",
                  "find the others; ", remedy, "; or unset ", variable, " to run as one PE");
    }
  }
}

/// A launcher is asked once in a process's life, since a key or fence cannot be repeated. Each
/// later init uses the same join info, or gets the same error, so the root keeps its listener.
class Launcher {
 public:
  using Opener = std::unique_ptr<RankSource> (*)(Deadline);

  /// Nothing if no launcher has been found so far, and `open` finds none.
  std::optional<JoinInfo> join_info(Opener open, const Settings& settings, Deadline deadline) {
    const std::lock_guard lock(mutex_);
    if (failure_) std::rethrow_exception(failure_);
    if (!join_info_) join_info_ = join_info_from_warpshmem_run();
    if (join_info_) return join_info_;
    try {
      if (const auto source = open(deadline))
        join_info_ = join_info_from(*source, settings, deadline);
    } catch (const Error&) {
      failure_ = std::current_exception();
      throw;
    }
    return join_info_;
  }

 private:
  std::mutex mutex_;
  std::optional<JoinInfo> join_info_;
  std::exception_ptr failure_;
};

JoinInfo find_join_info(const Settings& settings, Deadline deadline) {
  static auto* const launcher = new Launcher;
  std::unique_ptr<RankSource> mpi = settings.bootstrap == "mpi" ? open_mpi(nullptr) : nullptr;
  if (mpi) return join_info_from(*mpi, settings, deadline);
  if (auto join_info = launcher->join_info(open_pmix, settings, deadline))
    return std::move(*join_info);
  mpi = open_mpi(nullptr);
  if (mpi && mpi->size() > 1) return join_info_from(*mpi, settings, deadline);
  // MPI goes first, since it may be speaking PMI-1 on the same connection.
  if (auto join_info = launcher->join_info(open_pmi, settings, deadline))
    return std::move(*join_info);
  refuse_if_one_of_several();
  return {};
}

}  // namespace
}  // namespace warpshmem

namespace warpshmem {

std::unique_ptr<Control> join_by_launcher(const Settings& settings) {
  const Deadline deadline = Deadline::after(settings.timeout);
  return join(settings, find_join_info(settings, deadline), deadline);
}

std::unique_ptr<Control> join_by_mpi(const Settings& settings, const void* communicator) {
  const Deadline deadline = Deadline::after(settings.timeout);
  if (communicator == nullptr) {
    throw Error(Status::invalid_value, "mpi_comm is null; it must point at an MPI_Comm");
  }
  const std::unique_ptr<RankSource> mpi = open_mpi(communicator);
  if (!mpi) {
    throw Error(Status::invalid_value, "an MPI communicator was passed, but no MPI library in ",
                "this process is between MPI_Init and MPI_Finalize");
  }
  return join(settings, join_info_from(*mpi, settings, deadline), deadline);
}

void release_launcher() noexcept {
  close_pmix();
  close_pmi();
}

}  // namespace warpshmem
