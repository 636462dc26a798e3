// How the survivors of a job agree on who they are, and connect again.
//
// They run Paxos on the list of members, so each job has one successor at most, whoever dies
// meanwhile. A quorum is either every PE that is not known to be gone, or more than half of the
// job, or half of it with PE 0. Any two of those share a PE, so one side of a partition at most
// has a quorum.
#pragma once

#include <memory>
#include <vector>

#include "runtime/control/membership_server.h"

namespace warpshmem {

/// A failure that `pes` are the cause of, as far as this PE knows.
class PeerFailure : public Error {
 public:
  PeerFailure(const Error& error, std::vector<int> pes)
      : Error(error), pes_(std::make_shared<const std::vector<int>>(std::move(pes))) {}

  /// It names the PE at which `error` began, if that is known.
  [[nodiscard]] static PeerFailure at_origin_of(const Error& error) {
    return {error, error.origin() == kNoPe ? std::vector<int>() : std::vector{error.origin()}};
  }

  [[nodiscard]] const std::vector<int>& pes() const { return *pes_; }

 private:
  std::shared_ptr<const std::vector<int>> pes_;  ///< a list whose copy cannot throw
};

struct Survivors {
  Membership membership;
  std::vector<int> old_pes;  ///< by their new numbers
  RootHandle root_handle;
  std::shared_ptr<const Listener> listener;  ///< only the root has it
};

/// Waits for each PE that may be alive to call this too, but no longer than `timeout`. Throws a
/// PeerFailure if those that have come are no quorum, and the call may then be repeated. Throws one
/// too if they have gone on without this PE.
[[nodiscard]] Survivors agree_on_survivors(MembershipServer& server, const Settings& settings,
                                           const Membership& job, Seconds timeout);

/// As join(), but it fails as soon as a survivor has died or given up.
[[nodiscard]] std::unique_ptr<Control> join_survivors(const Settings& settings, Survivors survivors,
                                                      Seconds timeout);

}  // namespace warpshmem
