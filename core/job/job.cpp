#include "core/job/job.h"

#include <algorithm>
#include <numeric>

#include "core/backend/module_registry.h"
#include "runtime/base/log.h"
#include "runtime/bootstrap/process_exit.h"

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
  peers_ = exchange_peer_info(world(), settings_, problems,
                              ModuleRegistry::instance().has_device_code());
  const Place& own = peers_.places[static_cast<std::size_t>(control_->rank())];
  teams_.insert_predefined(*control_, NVSHMEMX_TEAM_NODE, peers_.pes_where([&](const Place& place) {
    return place.node == own.node;
  }));
  teams_.insert_predefined(
      *control_, NVSHMEMX_TEAM_SAME_MYPE_NODE,
      peers_.pes_where([&](const Place& place) { return place.slot == own.slot; }));
  log_info(Topic::bootstrap, "joined a job of ", control_->size(), " PEs, as number ", own.slot,
           " on node ", own.node);
}

void Job::start_if_ready(int device) {
  if (resources_) return;
  const Undo deadlines = within_deadlines();
  const std::vector<Bytes> ready = world().allgather(
      "init (choice of GPU)", [&] { return to_wire(select_processor(peers_.backend, device)); });
  if (std::ranges::all_of(ready, from_wire<bool>)) make_resources();
}

void Job::start() {
  if (resources_) return;
  world().agree_on_status("the first collective call after init");
  const Undo deadlines = within_deadlines();
  make_resources();
}

void Job::make_resources() {
  resources_ = std::make_unique<Resources>(settings_, *control_, world(), peers_, teams_);
  if (control_->size() > 1)
    world().agree_on_status("init (threads)", [&] { watch_for_deadlocks(); });
}

void Job::watch_for_deadlocks() {
  DeadlockDetector::Plan plan = {
      .end_job = [this](const Error& error) { end_with(&control(), error); }};
  plan.survey_period = std::min(plan.survey_period, settings_.timeout);
  if (Backend& backend = resources_->backend(); backend.device_code() != nullptr) {
    plan.await_kernels = [&backend] { backend.stop(); };
    plan.kernels = [&backend] {
      using enum DeadlockDetector::Kernels;
      if (!backend.may_hide_collectives()) return make_no_calls;
      // CUDA's wait for all kernels would invalidate a graph that another thread is capturing.
      return program_has_threads() ? cannot_be_awaited : can_be_awaited;
    };
    plan.timeout = settings_.timeout;
  }
  deadlock_detector_ = std::make_unique<DeadlockDetector>(*control_, teams_, std::move(plan));
}

std::string Job::current_call() const {
  for (const auto& [handle, members] : teams_.groups()) {
    if (const auto call = members->call_log().open_call()) return call->name;
  }
  return {};
}

void Job::finalize() {
  world().agree_on_status(kFinalize, [&] {
    if (resources_) resources_->backend().stop();
  });
  if (deadlock_detector_) deadlock_detector_->part();
  deadlock_detector_.reset();
  world().agree_on_status(kFinalize, [&] {
    if (resources_) resources_->disconnect();
  });
  control_->leave();
  resources_.reset();
}

void Job::depart() {
  world().agree_on_status(kFinalize, [&] {
    if (resources_) resources_->backend().await_proxy();
  });
  if (deadlock_detector_) deadlock_detector_->part();
  world().agree_on_status(kFinalize);
  control_->leave();
}

}  // namespace warpshmem
