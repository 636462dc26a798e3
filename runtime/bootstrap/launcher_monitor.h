// Ends the job once its launcher has been killed, since nothing else would: the PEs are all alive,
// and nobody reads their output.
#pragma once

#include <atomic>
#include <optional>

#include "runtime/base/periodic.h"
#include "runtime/bootstrap/launcher_process.h"
#include "runtime/control/control.h"

namespace warpshmem {

class LauncherMonitor {
 public:
  /// The argument is that of LauncherProcess::find().
  explicit LauncherMonitor(bool asks_launcher);

  /// From now on the other PEs are told too. `control` must outlive this object.
  void set_control(Control& control) { control_ = &control; }

  /// Does not return if the launcher has ended. A thread of the watch calls it at intervals.
  void look() const;

 private:
  std::optional<LauncherProcess> launcher_;
  std::atomic<Control*> control_ = nullptr;
  std::optional<Periodic> thread_;
};

}  // namespace warpshmem
