// The job that NVSHMEM's calls act on, shared by all the libraries in the process that call init.
// It is the only process-wide state of a job, and only the entry points see it.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <functional>
#include <memory>
#include <optional>

#include "core/job/job.h"
#include "runtime/bootstrap/launcher_monitor.h"

namespace warpshmem {

struct InitRequest {
  std::function<std::unique_ptr<Control>(const Settings&)> join;
  /// Whether the PEs stay known after finalize, as they do under a launcher or MPI.
  bool stays_bootstrapped = true;
  int device = -1;
};

class DefaultJob {
 public:
  struct Identity {
    int pe;
    int pes;
  };

  /// For the jobs that start from now on. See warpshmem_set_failure_handler.
  void set_failure_handler(int (*handler)(const char*)) { failure_handler_ = handler; }

  /// Throws a PeerFailure if the process has outlived the job's failure.
  void require_running() const;

  /// Counted. After a failure nothing is held, and later calls repeat the cause.
  void init(const InitRequest& request);
  void finalize();

  /// One of NVSHMEM_STATUS_*.
  [[nodiscard]] int status() const;

  /// Of the current job, or else of the last. Before the first init it is PE 0 of 0.
  [[nodiscard]] Identity identity() const;

  /// Null before init and after finalize.
  [[nodiscard]] Job* get() const { return published_job_; }
  /// Why there is none.
  [[nodiscard]] Error absence() const;

  /// The program's device code, whose calls act on this job.
  [[nodiscard]] ModuleRegistry& modules() { return modules_; }

  /// The two halves of an exit without finalize: when exit() is called, and after the program's own
  /// exit handlers and destructors, which may still finalize.
  void note_exit(int status) { exit_status_ = status & 0xff; }
  void depart() noexcept;

 private:
  void begin_job(const InitRequest& request);
  [[nodiscard]] ErrorHandler error_handler();
  void end_job();

  ModuleRegistry modules_;
  std::unique_ptr<Job> job_;
  std::atomic<Job*> published_job_ = nullptr;          ///< the same, for other threads
  std::unique_ptr<LauncherMonitor> launcher_monitor_;  ///< from the start of init
  int references_ = 0;
  pid_t owner_ = 0;  ///< a forked child inherits the job, but is no PE
  bool stays_bootstrapped_ = false;
  std::optional<Identity> identity_;
  std::optional<Error> init_failure_;
  int exit_status_ = 0;
  int (*failure_handler_)(const char*) = nullptr;
  bool may_outlive_job_ = false;
};

[[nodiscard]] DefaultJob& default_job();

/// Aborts `job`. Unless that is a created job, it ends the process too.
void abort_job(Job* job, const Error& error);

}  // namespace warpshmem
