#include "runtime/job/job.h"

#include <algorithm>
#include <numeric>

#include "runtime/base/log.h"
#include "runtime/job/module_registry.h"

namespace warpshmem {
namespace {

// A PE that exits without finalize comes to the same meetings as those that call it.
constexpr const char* kFinalize = "nvshmem_finalize or exit";

}  // namespace

Job::Job(Settings settings, std::unique_ptr<Control> control)
    : settings_(std::move(settings)), control_(std::move(control)) {
  std::vector<int> everyone(static_cast<std::size_t>(control_->size()));
  std::iota(everyone.begin(), everyone.end(), 0);
  teams_.insert_predefined(*control_, NVSHMEM_TEAM_WORLD, std::move(everyone));
}

Undo Job::within_deadlines() {
  world().set_timeout(settings_.timeout);
  return Undo([this] { world().set_timeout({}); });
}

void Job::bootstrap(const std::vector<std::string>& problems) {
  const Undo deadlines = within_deadlines();
  roster_ = call_roll(world(), settings_, problems, ModuleRegistry::instance().has_device_code());
  const Place& own = roster_.places[static_cast<std::size_t>(control_->rank())];
  teams_.insert_predefined(
      *control_, NVSHMEMX_TEAM_NODE,
      roster_.pes_where([&](const Place& place) { return place.node == own.node; }));
  teams_.insert_predefined(
      *control_, NVSHMEMX_TEAM_SAME_MYPE_NODE,
      roster_.pes_where([&](const Place& place) { return place.slot == own.slot; }));
  log_info("joined a job of ", control_->size(), " PEs, as number ", own.slot, " on node ",
           own.node);
}

void Job::start_if_ready(int device) {
  if (resources_) return;
  const Undo deadlines = within_deadlines();
  const std::vector<Bytes> ready = world().gather(
      "init (choice of GPU)", [&] { return to_wire(select_processor(roster_.backend, device)); });
  if (std::ranges::all_of(ready, from_wire<bool>)) make_resources();
}

void Job::start() {
  if (resources_) return;
  world().vote("the first collective call after init");
  const Undo deadlines = within_deadlines();
  make_resources();
}

void Job::make_resources() {
  resources_ = std::make_unique<Resources>(settings_, *control_, world(), roster_, teams_);
}

void Job::finalize() {
  world().vote(kFinalize, [&] {
    if (resources_) resources_->engine().stop();
  });
  world().vote(kFinalize, [&] {
    if (resources_) resources_->disconnect();
  });
  control_->leave();
  resources_.reset();
}

void Job::depart() {
  world().vote(kFinalize, [&] {
    if (resources_) resources_->engine().await_proxy();
  });
  world().vote(kFinalize);
  control_->leave();
}

}  // namespace warpshmem
