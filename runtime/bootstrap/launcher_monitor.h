// Ends the job once its launcher has been killed, since nothing else would: the PEs are all alive,
// and nobody reads their output.
#pragma once

#include <functional>
#include <optional>

#include "runtime/base/error.h"
#include "runtime/base/thread.h"
#include "runtime/bootstrap/launcher_process.h"

namespace warpshmem {

class LauncherMonitor {
 public:
  /// `asks_launcher` is the argument of LauncherProcess::find(). `fail` ends the process.
  LauncherMonitor(bool asks_launcher, std::function<void(const Error&)> fail);
  LauncherMonitor(LauncherMonitor&&) = delete;  // its thread holds `this`

  /// Fails if the launcher has ended. The monitor's thread calls it at intervals.
  void look() const;

 private:
  std::optional<LauncherProcess> launcher_;
  std::function<void(const Error&)> fail_;
  std::jthread thread_;
};

}  // namespace warpshmem
