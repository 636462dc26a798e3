// A job of warpshmem_job_create. Unlike the default job, it reports a failure to its callers, and
// its survivors can go on.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include "core/job/job.h"
#include "core/monitor/call_timer.h"
#include "runtime/control/survivors.h"

namespace warpshmem {

class CreatedJob {
 public:
  using Join = std::function<std::unique_ptr<Control>(const Settings&)>;

  struct Options {
    int device = -1;
    std::optional<Seconds> timeout = {};  ///< for each host call
  };

  /// Collective.
  [[nodiscard]] static std::unique_ptr<CreatedJob> create(const Join& join, const Options& options);
  ~CreatedJob();

  /// Aborts this job, and gives one of all that survive and call this within `timeout`.
  [[nodiscard]] std::unique_ptr<CreatedJob> shrink(std::optional<Seconds> timeout);

  /// Any thread may, also during close().
  void abort(const char* call);

  /// Releases everything. It is collective unless the job has failed.
  void close();

  /// Throws a PeerFailure if the job has failed, and an Error if it is closed.
  void require_running() const;

  [[nodiscard]] Job& job() { return job_; }
  /// Null if calls may take any time.
  [[nodiscard]] CallTimer* timer() const { return timer_.get(); }
  /// The number that each PE had in the job that was shrunk. Empty if there was none.
  [[nodiscard]] const std::vector<int>& parent_pes() const { return parent_pes_; }

 private:
  /// How far a shrink has come. The chosen survivors are a job even if they fail to start it, as
  /// some of them may have finished the start. So it is that job which they shrink next.
  struct Shrink {
    Membership members;
    std::vector<int> first_pes;  ///< their numbers in the job that the program shrinks
    Undo leaving;                ///< takes this PE out of `members`

    /// Agrees on the successor of `members`, which takes their place.
    Survivors advance(MembershipServer& server, const Settings& settings, Seconds timeout);
  };

  CreatedJob(const Settings& settings, std::unique_ptr<Control> control, const Options& options,
             Membership membership);
  /// Runs the phases of init, after `first`.
  void start(const std::vector<std::string>& problems, const std::function<void()>& first = {});
  void exchange_contacts();
  void expire(const char* call);

  Settings settings_;
  Options options_;
  Membership membership_;
  std::atomic<bool> has_membership_;  ///< its release pairs with the acquire in expire()
  MembershipServer* server_ = nullptr;
  std::vector<int> parent_pes_;
  std::mutex ending_mutex_;  ///< held by a shrink or a close
  Shrink shrink_;
  bool has_shrunk_ = false;
  std::atomic<bool> is_closed_ = false;
  Job job_;
  std::unique_ptr<CallTimer> timer_;  ///< last, since its thread aborts the job
};

}  // namespace warpshmem
