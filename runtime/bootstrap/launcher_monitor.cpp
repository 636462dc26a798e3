#include "runtime/bootstrap/launcher_monitor.h"

#include "runtime/base/parse.h"
#include "runtime/bootstrap/bootstrap.h"

namespace warpshmem {

LauncherMonitor::LauncherMonitor(bool asks_launcher, std::function<void(const Error&)> fail)
    : launcher_(LauncherProcess::find(asks_launcher)), fail_(std::move(fail)) {
  constexpr Seconds kPeriod{0.25};
  // A container's PE may see none of the host's processes, and yet be a client of its PMIx server.
  if (launcher_ || environment("PMIX_NAMESPACE")) {
    thread_ = start_periodic("warpshmem-orph", kPeriod, [this] { look(); });
  }
}

void LauncherMonitor::look() const {
  if (!(launcher_ && launcher_->has_abandoned_us()) && !has_lost_pmix_server()) return;
  if (launcher_) launcher_->inherit_stderr();
  fail_(Error(Status::internal, "the launcher",
              launcher_ ? " " + launcher_->name() : "'s PMIx server",
              " has ended, so the job ends too; it was killed or has crashed. For a job that is to "
              "outlive its terminal, start the launcher with nohup"));
}

}  // namespace warpshmem
