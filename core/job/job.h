// One job, from the PEs having joined to their leaving. Init has two stages, because a program may
// choose its GPU by its rank: the first needs no GPU, and the second makes the Resources.
#pragma once

#include <memory>
#include <mutex>

#include "core/job/resources.h"
#include "core/monitor/deadlock_detector.h"

namespace warpshmem {

class Job;

/// Libraries that init loads report a lack of descriptors as all kinds of other faults.
inline constexpr int kDescriptorsForInit = 64;

/// What becomes of a PE when its job is aborted.
struct ErrorHandler {
  /// Runs once, on any thread. If it returns, the other PEs are told, all waits on the host and in
  /// kernels give up, and the job can only be destroyed. It may use the job's control() alone.
  std::function<void(Job&, const Abort&)> on_abort;
  /// Whether it never returns, which spares waits their looks at the abort flag.
  bool ends_process = false;

  /// NVSHMEM's behaviour: print the cause, tell the other PEs, and exit.
  [[nodiscard]] static ErrorHandler exit_process();
};

class Job {
 public:
  /// The device code of `modules`, if any, gets this job's state. They outlive the job.
  Job(Settings settings, std::unique_ptr<Control> control, ErrorHandler handler,
      ModuleRegistry* modules = nullptr);
  ~Job();

  /// Before the first stage, on all PEs alike. It turns the search for deadlocks off, which takes a
  /// PE that waits in one call to be unable to make another.
  void allow_concurrent_calls() { has_concurrent_calls_ = true; }

  /// The first stage. `problems` are the settings that this PE could not read.
  void bootstrap(const std::vector<std::string>& problems);

  /// The second stage, if every PE has chosen a GPU. `device` chooses one unless it is negative.
  void start_if_ready(int device);

  /// Runs the second stage unless it is over, however late any PE is. A failure aborts the job.
  Resources& started();

  /// Waits for all PEs, however slow, and releases everything.
  void finalize();

  /// The same for a process that is exiting, whose GPU may be gone: it releases nothing.
  void depart();

  /// Releases everything of a job that has been aborted, and waits for no other PE.
  void release();

  /// Null unless the job has been aborted.
  [[nodiscard]] const Error* failure() const {
    return has_failed_.load(std::memory_order_acquire) && failure_ ? &*failure_ : nullptr;
  }

  /// Any thread may abort the job. The first cause stands, and later callers wait for its handler.
  void abort(const Abort& abort);
  void abort(const Error& error) { abort(Abort::for_error(error, control_->rank())); }

  /// From now on an abort that began on another PE reaches the handler too. Until then it only
  /// makes the phases of init throw.
  void follow_remote_aborts();

  /// Gives `action()`, or throws the job's failure if an abort has come before or during that.
  template <class Action>
  auto unless_aborted(const Action& action) {
    throw_if_aborted();
    try {
      if constexpr (std::is_void_v<decltype(action())>) {
        action();
        throw_if_aborted();
      } else {
        auto result = action();
        throw_if_aborted();
        return result;
      }
    } catch (const WaitAborted&) {
      throw_if_aborted();
      throw;
    }
  }

  /// As ModuleRegistry::settle().
  void settle_modules() const {
    if (modules_ != nullptr) modules_->settle();
  }

  [[nodiscard]] Control& control() { return *control_; }
  [[nodiscard]] TeamTable& teams() { return teams_; }
  [[nodiscard]] OobGroup& world() { return *teams_.at(NVSHMEM_TEAM_WORLD).members; }
  /// Gives the world's allgathers a deadline until the result is dropped.
  [[nodiscard]] Undo within_deadlines();
  /// Null between the two stages.
  [[nodiscard]] Resources* resources() { return resources_.get(); }

 private:
  void make_resources();
  /// Gives the resources that it replaces.
  std::unique_ptr<Resources> set_resources(std::unique_ptr<Resources> resources);
  void detect_deadlocks();
  /// `abort`, which the control plane has reported, with what this PE is to print.
  [[nodiscard]] Abort explained(Abort abort) const;
  void throw_if_aborted() const {
    if (const Error* cause = failure()) throw Error(*cause);
  }

  Settings settings_;
  ErrorHandler handler_;
  ModuleRegistry* modules_;
  bool has_concurrent_calls_ = false;
  std::mutex abort_mutex_;  ///< held while the handler runs, and while resources_ changes
  bool takes_aborts_ = true;
  std::optional<Error> failure_;
  std::atomic<bool> has_failed_ = false;
  TeamTable teams_;  ///< like all before it, it outlives the control thread, which aborts
  std::unique_ptr<Control> control_;
  PeerInfo peers_;
  std::unique_ptr<Resources> resources_;
  std::unique_ptr<DeadlockDetector> deadlock_detector_;
};

}  // namespace warpshmem
