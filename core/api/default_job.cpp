#include "core/api/default_job.h"

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <iostream>

#include "runtime/base/descriptor_limit.h"
#include "runtime/base/log.h"
#include "runtime/bootstrap/process_exit.h"
#include "runtime/control/survivors.h"

namespace warpshmem {
namespace {

// A library's destructor runs after everything of the program's own.
__attribute__((destructor)) void depart_at_exit() { default_job().depart(); }

}  // namespace

DefaultJob& default_job() {
  // Never destroyed, so that a job outlives the static objects and the modules that use it.
  static auto* const job = new DefaultJob;
  return *job;
}

void DefaultJob::init(const InitRequest& request) {
  const bool is_first = references_ == 0;
  try {
    if (is_first) begin_job(request);
    job_->start_if_ready(request.device);
  } catch (const std::exception&) {
    const Error error = current_error();
    if (launcher_monitor_) launcher_monitor_->look();  // its end would be the first cause
    if (!is_first) job_->abort(error.after("init: "));
    init_failure_ = error;
    // A peer that has not yet seen the failure must hear of it, and not of a broken connection.
    if (job_) job_->control().broadcast_abort(Abort::quoting(error));
    end_job();
    identity_.reset();
    stays_bootstrapped_ = false;
    throw;
  }
  ++references_;
  // From here on the program's thread may be anywhere, and could not be told by an exception.
  if (is_first) job_->follow_remote_aborts();
}

void DefaultJob::begin_job(const InitRequest& request) {
  init_failure_.reset();
  set_log_pe(-1);
  make_room_for_descriptors(kDescriptorsForInit);
  std::vector<std::string> problems;
  Settings settings = load_settings(problems);
  launcher_monitor_ = std::make_unique<LauncherMonitor>(
      request.stays_bootstrapped, [this](const Error& error) { abort_job(get(), error); });
  std::unique_ptr<Control> joined;
  try {
    joined = request.join(settings);
  } catch (const Error& error) {
    if (problems.empty()) throw;
    Error both(Status::invalid_value, problems.front(), "; then ", error.what());
    both.set_origin(error.kind(), error.origin());
    throw Error(both);
  }
  set_log_pe(joined->rank());
  identity_ = {joined->rank(), joined->size()};
  stays_bootstrapped_ = request.stays_bootstrapped;
  if (std::exchange(owner_, getpid()) == 0) {
    on_exit([](int status, void* /*argument*/) { default_job().note_exit(status); }, nullptr);
  }
  may_outlive_job_ = failure_handler_ != nullptr;
  job_ = std::make_unique<Job>(std::move(settings), std::move(joined), error_handler(), &modules_);
  published_job_ = job_.get();
  job_->bootstrap(problems);
}

ErrorHandler DefaultJob::error_handler() {
  if (!may_outlive_job_) return ErrorHandler::exit_process();
  return {[this, survives = failure_handler_](Job& job, const Abort& abort) {
    // The waits of a program's kernels need not look at the abort flag, and could spin for good.
    if (abort.kind == FailureKind::global_exit || modules_.serves_kernels() ||
        survives(abort.cause.c_str()) == 0)
      exit_on_abort(&job.control(), abort);
    if (abort.report) log_error(*abort.report);
  }};
}

void DefaultJob::require_running() const {
  const Job* const job = get();
  if (job == nullptr || job->failure() == nullptr) return;
  throw PeerFailure::at_origin_of(*job->failure());
}

void DefaultJob::finalize() {
  if (references_ == 0 || owner_ != getpid()) return;
  if (--references_ != 0) return;
  try {
    job_->unless_aborted([this] { job_->finalize(); });
  } catch (const std::exception&) {
    if (!may_outlive_job_) throw;
    job_->abort(current_error().after("nvshmem_finalize: "));
  }
  end_job();
}

void DefaultJob::end_job() {
  launcher_monitor_.reset();
  published_job_ = nullptr;
  job_.reset();
}

int DefaultJob::status() const {
  if (job_ && job_->resources() != nullptr) return job_->resources()->status();
  return job_ || stays_bootstrapped_ ? NVSHMEM_STATUS_IS_BOOTSTRAPPED
                                     : NVSHMEM_STATUS_NOT_INITIALIZED;
}

DefaultJob::Identity DefaultJob::identity() const {
  if (init_failure_) throw absence();
  return identity_.value_or(Identity{0, 0});
}

Error DefaultJob::absence() const {
  // It has been reported in full once.
  if (init_failure_) return reported_by(Error::kNobody, init_failure_->after("init has failed: "));
  return Error(Status::invalid_value,
               identity_ ? "the job has been finalized" : "call nvshmem_init first");
}

void DefaultJob::depart() noexcept {
  if (!job_ || owner_ != getpid()) return;
  try {
    if (exit_status_ != 0) {
      const Error error(Status::internal, "it exited with status ", exit_status_,
                        " before nvshmem_finalize");
      Abort abort = Abort::for_error(error, job_->control().rank());
      abort.exit_status = exit_status_;
      abort.report.reset();  // the program has had its say
      job_->abort(abort);
    }
    std::cout.flush();
    static_cast<void>(std::fflush(stdout));
    if (job_->failure() == nullptr) job_->depart();
  } catch (const std::exception&) {
    job_->abort(current_error().after("exit: "));
  }
}

void abort_job(Job* job, const Error& error) {
  if (job == nullptr) exit_on_abort(nullptr, Abort::for_error(error, 0));
  job->abort(error);
  if (job == default_job().get()) exit_on_abort(nullptr, Abort::quoting(error));
}

}  // namespace warpshmem
