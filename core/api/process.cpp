#include "core/api/process.h"

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <iostream>

#include "runtime/base/descriptor_limit.h"
#include "runtime/base/log.h"
#include "runtime/bootstrap/process_exit.h"

namespace warpshmem {
namespace {

/// Libraries that init loads report a lack of descriptors as all kinds of other faults.
constexpr int kDescriptorsForInit = 64;

// A library's destructor runs after everything of the program's own.
__attribute__((destructor)) void depart_at_exit() { Process::instance().depart(); }

}  // namespace

Settings load_settings(std::vector<std::string>& problems) {
  Settings settings = read_settings(problems);
  const bool verbose =
      settings.debug == "info" || settings.debug == "abort" || settings.debug == "trace";
  try {
    const LogLevel otherwise = settings.debug == "none" ? LogLevel::error : LogLevel::notice;
    configure_log(verbose ? LogLevel::info : otherwise, settings.debug_file, settings.debug_topics);
  } catch (const Error& error) {
    problems.emplace_back(error.what());
  }
  return settings;
}

Process& Process::instance() {
  // Never destroyed, so that a job outlives the static objects that use it.
  static auto* const process = new Process;
  return *process;
}

void Process::init(const InitRequest& request) {
  const bool is_first = references_ == 0;
  try {
    if (is_first) begin_job(request);
    job_->start_if_ready(request.device);
  } catch (const std::exception&) {
    const Error error = current_error();
    if (launcher_monitor_) launcher_monitor_->look();  // its end would be the first cause
    if (!is_first) fail(error.after("init: "));
    init_failure_ = error;
    // A peer that has not yet seen the failure must hear of it, and not of a broken connection.
    if (job_) job_->control().end_job({Abort::Kind::failure, 1, error.status(), error.what()});
    launcher_monitor_.reset();
    job_.reset();
    identity_.reset();
    stays_bootstrapped_ = false;
    throw;
  }
  ++references_;
  // From here on the program's thread may be anywhere, so an ending has to end the process.
  if (!is_first) return;
  job_->control().on_abort(
      [job = job_.get()](const Abort& abort) { follow_abort(abort, job->current_call()); });
}

void Process::begin_job(const InitRequest& request) {
  init_failure_.reset();
  set_log_pe(-1);
  make_room_for_descriptors(kDescriptorsForInit);
  std::vector<std::string> problems;
  Settings settings = load_settings(problems);
  launcher_monitor_ = std::make_unique<LauncherMonitor>(request.stays_bootstrapped);
  std::unique_ptr<Control> joined;
  try {
    joined = request.join(settings);
  } catch (const Error& error) {
    if (problems.empty()) throw;
    throw Error(Status::invalid_value, problems.front(), "; then ", error.what());
  }
  set_log_pe(joined->rank());
  identity_ = {joined->rank(), joined->size()};
  stays_bootstrapped_ = request.stays_bootstrapped;
  if (std::exchange(owner_, getpid()) == 0) {
    on_exit([](int status, void* /*argument*/) { instance().note_exit(status); }, nullptr);
  }
  job_ = std::make_unique<Job>(std::move(settings), std::move(joined));
  launcher_monitor_->set_control(job_->control());
  job_->bootstrap(problems);
}

void Process::finalize() {
  if (references_ == 0 || owner_ != getpid()) return;
  if (--references_ != 0) return;
  job_->finalize();
  launcher_monitor_.reset();
  job_.reset();
}

int Process::status() const {
  if (const Resources* running = resources()) return running->status();
  return job_ || stays_bootstrapped_ ? NVSHMEM_STATUS_IS_BOOTSTRAPPED
                                     : NVSHMEM_STATUS_NOT_INITIALIZED;
}

Process::Identity Process::identity() const {
  if (identity_) return *identity_;
  return {job().control().rank(), job().control().size()};
}

Job& Process::job() const {
  if (job_) return *job_;
  // It has been told in full once.
  if (init_failure_) throw reported_by(Error::kNobody, init_failure_->after("init has failed: "));
  throw Error(Status::invalid_value,
              identity_ ? "the job has been finalized" : "call nvshmem_init first");
}

Resources& Process::started() {
  Job& current = job();
  if (current.resources() == nullptr) {
    try {
      current.start();
    } catch (const Error& error) {
      fail(error.after("finishing init: "));
    }
  }
  return *current.resources();
}

Control* Process::control() const {
  return job_ && owner_ == getpid() ? &job_->control() : nullptr;
}

void Process::fail(Status status, std::string_view message) { fail(Error(status, message)); }

void Process::fail(const Error& error) { end_with(control(), error); }

void Process::exit_globally(int status) { warpshmem::exit_globally(control(), status); }

void Process::note_exit(int status) { exit_status_ = status & 0xff; }

void Process::depart() noexcept {
  if (control() == nullptr) return;
  try {
    if (exit_status_ != 0) {
      Abort abort =
          failure_here(control(), Status::internal,
                       concat("it exited with status ", exit_status_, " before nvshmem_finalize"));
      abort.exit_status = exit_status_;
      end_from_here(control(), abort, {});
    }
    std::cout.flush();
    static_cast<void>(std::fflush(stdout));
    job_->depart();
  } catch (const std::exception&) {
    fail(current_error().after("exit: "));
  }
}

}  // namespace warpshmem
