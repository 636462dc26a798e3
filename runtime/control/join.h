// From knowing a job's root to being part of its tree. Every way into a job ends here.
#pragma once

#include <memory>
#include <string>

#include "runtime/base/settings.h"
#include "runtime/base/token.h"
#include "runtime/control/control.h"
#include "runtime/net/endpoint.h"

namespace warpshmem {

/// What the root must make known to the other PEs.
struct RootHandle {
  Address root;
  Token token;
};

/// All that a process needs to join a job.
struct JoinInfo {
  int rank = 0;
  int size = 1;
  RootHandle root_handle;
  /// Whoever holds the root handle's listener is the root.
  std::shared_ptr<const Listener> listener;
  /// The root, for messages.
  std::string root_name = "PE 0";
  /// The root handle is older than the listener, so a refused connection means "not yet".
  bool root_may_be_late = false;
  bool one_machine = false;
  /// Tells of a PE that will never come, which no connection would. It is asked at intervals.
  std::function<std::optional<Abort>()> find_dropout = {};
};

/// Throws unless `rank` is a PE of a job of `size` that we can run.
void check_rank(long rank, long size);

/// Returns once every PE of the job has joined. `join_info` serves again after all have left.
[[nodiscard]] std::unique_ptr<Control> join(const Settings& settings, const JoinInfo& join_info,
                                            Deadline deadline);

}  // namespace warpshmem
