// Something that numbers the processes of a job, and can carry one message from rank 0 to all.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>

#include "runtime/control/join.h"

namespace warpshmem {

/// Rank 0's message: its root handle, or why it could not make one.
struct RootMessage {
  RootHandle root_handle;
  std::array<char, 336> problem{};  ///< in hex, the whole fits a value of the smallest PMI store
};

class RankSource {
 public:
  virtual ~RankSource() = default;

  [[nodiscard]] virtual int rank() const = 0;
  [[nodiscard]] virtual int size() const = 0;

  /// Gives every rank what rank 0 passed. All ranks call it, once. Throws at the deadline.
  [[nodiscard]] virtual RootMessage broadcast(const RootMessage& own, Deadline deadline) = 0;

  /// Whom a slow broadcast waits for; nothing if another rank reports that. It is called at most
  /// once, on another thread, while broadcast() runs.
  [[nodiscard]] virtual std::optional<std::string> awaited() = 0;

 protected:
  /// How long the ranks that did arrive get to show themselves, once a broadcast has failed.
  static constexpr Seconds kMissingRanksWait{1};

  /// The error of a failed broadcast. `missing` is empty if nobody can be named.
  [[nodiscard]] Error absence(const std::string& missing, Deadline deadline) const;
};

/// Makes rank 0 the root, and broadcasts its root handle.
[[nodiscard]] JoinInfo join_info_from(RankSource& source, const Settings& settings,
                                      Deadline deadline);

/// The number in `variable`, which a launcher sets together with `sign`. Throws with `remedy`.
[[nodiscard]] long launcher_number(const char* variable, const char* sign, const char* remedy);

// The sources, one file each.

/// Null unless a launcher offers PMIx. Call it once, whether it fails or not. The session outlives
/// the source, since MPI_Init fails after a PMIx_Finalize: it ends at exit or with close_pmix().
[[nodiscard]] std::unique_ptr<RankSource> open_pmix(Deadline deadline);
void close_pmix() noexcept;

/// Null unless a launcher offers PMI-1 to several ranks. Call it once, and not while the program's
/// MPI uses the connection. The session ends at exit or with close_pmi().
[[nodiscard]] std::unique_ptr<RankSource> open_pmi(Deadline deadline);
void close_pmi() noexcept;

/// Null unless the program has initialised MPI. A null `communicator` means MPI_COMM_WORLD.
[[nodiscard]] std::unique_ptr<RankSource> open_mpi(const void* communicator);

/// Nothing unless warpshmem-run started this process. Its variables hold the root handle itself.
[[nodiscard]] std::optional<JoinInfo> join_info_from_warpshmem_run();

}  // namespace warpshmem
