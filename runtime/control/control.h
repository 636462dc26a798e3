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

/// The most that one PE may bring to a meeting.
inline constexpr std::size_t kMaxContribution = std::size_t{64} << 10;

/// One exchange among some of the job's PEs, who need not know each other beforehand.
struct Allgather {
  /// PEs with the same series and number meet. A pair is used once.
  std::uint64_t context_id = 0;
  std::uint64_t number = 0;
  /// How many PEs come, and which of them the caller is.
  int group_size = 0;
  int rank = 0;
  /// The call or phase, such as "nvshmem_malloc". All must name the same.
  std::string purpose;
};

/// All members may be called from any thread. Destroying a Control without leave() tells the peers
/// that this PE is gone, as its death would.
class Control {
 public:
  virtual ~Control() = default;

  [[nodiscard]] virtual int rank() const = 0;
  [[nodiscard]] virtual int size() const = 0;

  /// Gives every seat's contribution, by seat. Throws on every PE of the meeting if they disagree
  /// on its purpose or seats (the job goes on), and on every PE of the job once the job has ended.
  /// A passed deadline ends the job, with a cause that names who is missing.
  virtual std::vector<Bytes> allgather(const Allgather& call, ByteView contribution,
                                       Deadline deadline) = 0;

  /// Ends the job on all PEs, and returns once the news has left this process or cannot. Only the
  /// first ending that a PE hears of counts there.
  virtual void broadcast_abort(const Abort& abort) = 0;

  /// For a wait outside a meeting, which no ending breaks off.
  [[nodiscard]] virtual bool has_ended() = 0;

  /// Why the job has ended early, if it has.
  [[nodiscard]] virtual std::optional<Abort> first_abort() = 0;

  /// Begins a round of pings unless one is under way, and gives the number of rounds that every PE
  /// has answered. It does not wait. The count stands still while any PE is stopped or cut off.
  [[nodiscard]] virtual std::uint64_t ping_all() = 0;

  /// `handler` runs once, on the control thread, when the job has ended elsewhere (also if that was
  /// before this call). By then the news has been passed on, so the handler may end the process.
  /// A meeting that this ending breaks off throws only after the handler has returned.
  virtual void on_abort(std::function<void(const Abort&)> handler) = 0;

  /// Parts from the job. All PEs call it after a last meeting of all; a closed connection is then
  /// no death.
  virtual void leave() = 0;
};

}  // namespace warpshmem
