// The control plane: how the PEs of a job talk outside the heap, and learn of each other's death.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "runtime/base/deadline.h"
#include "runtime/base/wire.h"
#include "runtime/control/abort.h"

namespace warpshmem {

/// NVSHMEMX_PE_ANY is the first number that names no PE.
inline constexpr int kMaxPes = 32768;

/// The most that one PE may contribute to an allgather.
inline constexpr std::size_t kMaxContribution = std::size_t{64} << 10;

/// One out-of-band allgather among some of the job's PEs, who need not know each other beforehand.
struct Allgather {
  /// Calls with the same context id and number match. A pair is used once.
  std::uint64_t context_id = 0;
  std::uint64_t number = 0;
  /// How many PEs take part, and which of them the caller is.
  int group_size = 0;
  int rank = 0;
  /// The call or phase, such as "nvshmem_malloc". All must name the same.
  std::string purpose;
  /// Each contribution is then one equal piece for each member. A member gets a single result: the
  /// pieces that are meant for it, joined in the order of their senders.
  bool is_alltoall = false;
};

/// All members may be called from any thread. Destroying a Control without leave() tells the peers
/// that this PE is gone, as its death would.
class Control {
 public:
  virtual ~Control() = default;

  [[nodiscard]] virtual int rank() const = 0;
  [[nodiscard]] virtual int size() const = 0;

  /// Gives every member's contribution, by rank. Throws on every PE of the allgather if they
  /// disagree on its purpose or ranks (the job goes on), and on every PE of the job once the job
  /// has ended. A passed deadline ends the job, with a cause that names who is missing.
  virtual std::vector<Bytes> allgather(const Allgather& call, ByteView contribution,
                                       Deadline deadline) = 0;

  /// Ends the job on all PEs, and returns once the news has left this process or cannot. Only the
  /// first abort that a PE hears of counts there.
  virtual void broadcast_abort(const Abort& abort) = 0;

  /// For a wait outside an allgather, which no abort interrupts.
  [[nodiscard]] virtual bool has_ended() = 0;

  /// Why the job has ended early, if it has.
  [[nodiscard]] virtual std::optional<Abort> first_abort() = 0;

  /// Begins a round of pings unless one is under way, and gives the number of rounds that every PE
  /// has answered. It does not wait. The count stands still while any PE is stopped or cut off.
  [[nodiscard]] virtual std::uint64_t ping_all() = 0;

  /// `handler` runs once, on the control thread, when the job has ended elsewhere (also if that was
  /// before this call). By then the news has been passed on, so the handler may end the process. An
  /// allgather that this abort interrupts throws only after the handler has returned.
  virtual void on_abort(std::function<void(const Abort&)> handler) = 0;

  /// Leaves the job. All PEs call it after a last allgather over all of them. A connection that
  /// closes after that is not taken for a death.
  virtual void leave() = 0;
};

}  // namespace warpshmem
