// The launcher's process on this machine, such as mpirun, its daemon, slurmstepd or torchrun.
//
// It need not be this process's parent, and a parent may exit for many good reasons. A launcher
// shows by the variables that it gives its tasks: it is the parent of the oldest ancestor, or of
// this process itself, that was started with them.
#pragma once

#include <optional>
#include <string>

#include "runtime/base/file_descriptor.h"

namespace warpshmem {

class LauncherProcess {
 public:
  /// The innermost launcher, if one can be seen. `asks_launcher` tells whether the job gets its
  /// ranks from a launcher or from MPI, and not from a unique id.
  [[nodiscard]] static std::optional<LauncherProcess> find(bool asks_launcher);

  /// As in "mpirun (process 123)".
  [[nodiscard]] const std::string& name() const { return name_; }

  /// Whether it has ended and so left this PE behind. A PE that does not depend on the launcher may
  /// be a daemon, which is meant to outlive its task. That counts only while the task still runs.
  [[nodiscard]] bool has_abandoned_us() const;

  /// If this process's stderr led to the launcher, gives it the launcher's own in its place.
  void inherit_stderr() const;

 private:
  std::string name_;
  FileDescriptor status_;
  FileDescriptor task_status_;  ///< none if this PE depends on the launcher
  FileDescriptor stderr_;       ///< a path only, so that a reader of it does not wait for us
};

}  // namespace warpshmem
