// The process's one job, shared by all the libraries in it that call init.
#pragma once

#include <sys/types.h>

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

class Process {
 public:
  struct Identity {
    int pe;
    int pes;
  };

  [[nodiscard]] static Process& instance();

  /// Counted. After a failure nothing is held, and later calls repeat the cause.
  void init(const InitRequest& request);
  void finalize();

  /// One of NVSHMEM_STATUS_*.
  [[nodiscard]] int status() const;

  /// Of the current job, or else of the last.
  [[nodiscard]] Identity identity() const;

  [[nodiscard]] Job& job() const;
  /// Null unless init has finished.
  [[nodiscard]] Resources* resources() const { return job_ ? job_->resources() : nullptr; }
  /// Finishes init if need be, which is collective; a failure there ends the job.
  Resources& started();

  /// Ends the job on all PEs, with `message` as the cause.
  [[noreturn]] void fail(Status status, std::string_view message);
  [[noreturn]] void fail(const Error& error);
  [[noreturn]] void exit_globally(int status);

  /// The two halves of an exit without finalize: when exit() is called, and after the program's own
  /// exit handlers and destructors, which may still finalize.
  void note_exit(int status);
  void depart() noexcept;

 private:
  void begin_job(const InitRequest& request);
  [[nodiscard]] Control* control() const;

  std::unique_ptr<Job> job_;
  std::unique_ptr<LauncherMonitor>
      launcher_monitor_;  ///< from the start of init, and gone before job_
  int references_ = 0;
  pid_t owner_ = 0;  ///< a forked child inherits the job, but is no PE
  bool stays_bootstrapped_ = false;
  std::optional<Identity> identity_;
  std::optional<Error> init_failure_;
  int exit_status_ = 0;
};

/// The settings in the environment now, with the log set up by them.
[[nodiscard]] Settings load_settings(std::vector<std::string>& problems);

}  // namespace warpshmem
