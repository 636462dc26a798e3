#include "core/job/job.h"

#include <algorithm>
#include <numeric>

#include "runtime/base/log.h"
#include "runtime/bootstrap/process_exit.h"

namespace warpshmem {
namespace {

// A PE that exits without finalize takes part in the same allgathers as those that call it.
constexpr const char* kFinalize = "nvshmem_finalize or exit";

}  // namespace

ErrorHandler ErrorHandler::exit_process() {
  return {[](Job& job, const Abort& abort) { exit_on_abort(&job.control(), abort); }, true};
}

Job::Job(Settings settings, std::unique_ptr<Control> control, ErrorHandler handler,
         ModuleRegistry* modules)
    : settings_(std::move(settings)),
      handler_(std::move(handler)),
      modules_(modules),
      control_(std::move(control)) {
  std::vector<int> everyone(static_cast<std::size_t>(control_->size()));
  std::iota(everyone.begin(), everyone.end(), 0);
  teams_.insert_predefined(*control_, NVSHMEM_TEAM_WORLD, std::move(everyone));
}

// A transport that cannot be released may still have to abort.
Job::~Job() {
  release();
  const std::lock_guard lock(abort_mutex_);
  takes_aborts_ = false;
}

void Job::release() {
  deadlock_detector_.reset();
  set_resources(nullptr);
}

Undo Job::within_deadlines() {
  world().set_timeout(settings_.timeout);
  return Undo([this] { world().set_timeout({}); });
}

void Job::bootstrap(const std::vector<std::string>& problems) {
  const Undo deadlines = within_deadlines();
  peers_ = exchange_peer_info(world(), settings_, problems,
                              modules_ != nullptr && modules_->has_device_code());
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

Resources& Job::started() {
  if (resources_) return *resources_;
  try {
    world().agree_on_status("the first collective call after init");
    const Undo deadlines = within_deadlines();
    make_resources();
  } catch (const Error& error) {
    abort(error.after("finishing init: "));
    throw;
  }
  return *resources_;
}

std::unique_ptr<Resources> Job::set_resources(std::unique_ptr<Resources> resources) {
  const std::lock_guard lock(abort_mutex_);
  if (resources && failure_) resources->abort_waits();
  return std::exchange(resources_, std::move(resources));
}

void Job::make_resources() {
  set_resources(std::make_unique<Resources>(
      Resources::Context{settings_, *control_, world(), peers_, teams_, modules_,
                         [this](const Abort& cause) { abort(cause); }, !handler_.ends_process}));
  if (control_->size() == 1 || has_concurrent_calls_) return;
  world().agree_on_status("init (threads)", [&] { detect_deadlocks(); });
}

void Job::detect_deadlocks() {
  DeadlockDetector::Plan plan = {.abort = [this](const Error& error) { abort(error); }};
  plan.survey_period = std::min(plan.survey_period, settings_.timeout);
  if (Device& device = resources_->device(); device.device_code() != nullptr) {
    plan.await_kernels = [&device] { device.operations().stop(); };
    plan.kernels = [&device] {
      using enum DeadlockDetector::Kernels;
      if (!device.may_hide_collectives()) return make_no_calls;
      // CUDA's wait for all kernels would invalidate a graph that another thread is capturing.
      return program_has_threads() ? cannot_be_awaited : can_be_awaited;
    };
    plan.timeout = settings_.timeout;
  }
  deadlock_detector_ = std::make_unique<DeadlockDetector>(*control_, teams_, std::move(plan));
}

Abort Job::explained(Abort abort) const {
  if (abort.kind == FailureKind::global_exit) return abort;
  std::string call;
  for (const auto& [handle, members] : teams_.groups()) {
    if (const auto open = members->call_log().open_call(); open && call.empty()) call = open->name;
  }
  abort.report = explain_abort(abort.as_error(), call);
  return abort;
}

void Job::abort(const Abort& abort) {
  const std::lock_guard lock(abort_mutex_);
  if (!std::exchange(takes_aborts_, false)) return;
  // An error of this PE alone is likely to follow from an abort that has reached it already.
  const bool is_own_error = abort.report && !abort.report->is_shared();
  const std::optional<Abort> earlier = is_own_error ? control_->first_abort() : std::nullopt;
  const Abort first = earlier ? explained(*earlier) : abort;
  handler_.on_abort(*this, first);
  // A get that gives up hands its buffer back to the program, and its reply may yet come.
  if (resources_) resources_->halt_network();
  failure_ = first.as_error();
  has_failed_.store(true, std::memory_order_release);
  if (resources_) resources_->abort_waits();
  control_->broadcast_abort(first);
}

void Job::follow_remote_aborts() {
  control_->on_abort([this](const Abort& remote) { abort(explained(remote)); });
}

void Job::finalize() {
  world().agree_on_status(kFinalize, [&] {
    if (resources_) resources_->operations().stop();
  });
  if (deadlock_detector_) deadlock_detector_->part();
  deadlock_detector_.reset();
  world().agree_on_status(kFinalize, [&] {
    if (resources_) resources_->disconnect();
  });
  control_->leave();
  set_resources(nullptr);
}

void Job::depart() {
  world().agree_on_status(kFinalize, [&] {
    if (resources_) resources_->operations().await_proxy();
  });
  if (deadlock_detector_) deadlock_detector_->part();
  world().agree_on_status(kFinalize);
  control_->leave();
}

}  // namespace warpshmem
