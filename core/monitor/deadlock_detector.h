// Ends a job whose PEs wait for each other in different collective host calls.
//
// A thread on each PE joins a survey once its PE has waited a while, or else at long intervals. If
// the waiting PEs are in different calls, each says which of the others' calls it cannot make
// before its own has ended. A cycle of those is a deadlock however slow any PE is, since it follows
// from the order of the calls alone.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>

#include "core/team/team_table.h"

namespace warpshmem {

/// Whether the program has more than one thread, or that cannot be told.
[[nodiscard]] bool program_has_threads();

class DeadlockDetector {
 public:
  /// What can be learned of the calls that a PE's kernels will make.
  enum class Kernels { make_no_calls, can_be_awaited, cannot_be_awaited };

  struct Plan {
    /// Gets the error that names the calls, on every PE.
    std::function<void(const Error&)> abort;
    /// Returns once the program's kernels have ended, any of which may yet make a call for its PE.
    /// Null where there are none. It is used only once the host calls alone form a cycle.
    std::function<void()> await_kernels = {};
    /// How long a call waits before its PE joins the survey.
    Seconds threshold{1};
    /// How long a PE that is in no call waits before it joins the survey.
    Seconds survey_period{30};
    /// How long a cycle must last where there are kernels. Their calls are not counted, so a PE
    /// that is slow to leave a call could pass for one that is a call ahead.
    Seconds proof{3};
    /// Asked before each use of `await_kernels`.
    std::function<Kernels()> kernels = [] { return Kernels::can_be_awaited; };
    /// How long a cycle must last where they cannot be awaited.
    Seconds timeout{300};
  };

  /// All PEs make one, with the same times but `survey_period`, and with or without kernels alike.
  DeadlockDetector(Control& control, const TeamTable& teams, Plan plan);
  /// Without part(), it may end the job as the loss of the Control would.
  ~DeadlockDetector();

  /// Collective, once all PEs have made their last call.
  void part();

 private:
  struct Wait;
  struct Survey;
  enum class Stage { running, parting, abandoned };

  void run();
  [[nodiscard]] std::optional<Wait> own_wait() const;
  std::optional<Wait> await_survey();
  std::vector<Bytes> allgather(ByteView contribution);
  Survey take_survey(const std::optional<Wait>& own);
  std::optional<Error> find_deadlock(const Survey& survey, const std::optional<Wait>& own,
                                     bool kernels_may_run);
  [[nodiscard]] Bytes dependencies(const Survey& survey, const std::optional<Wait>& own,
                                   bool kernels_may_run) const;
  bool kernels_end_in_time(const std::optional<Wait>& own, const Error& cycle);
  void start_probe();
  bool outlasts_timeout(const Wait& own, const Error& cycle);

  Control& control_;
  const TeamTable& teams_;
  Plan plan_;
  std::uint64_t allgathers_ = 0;
  bool is_suspect_ = false;  ///< this PE's call was in the last cycle found
  /// This PE's last call to be in a cycle while its kernels could not be awaited.
  struct Unproven {
    std::uint64_t context_id;
    std::uint64_t number;
    Deadline::Clock::time_point since;
  };
  std::optional<Unproven> unproven_;

  std::mutex mutex_;
  std::condition_variable changed_;
  Stage stage_ = Stage::running;
  bool is_in_allgather_ = false;
  enum class Probe { none, waiting, kernels_ended } probe_ = Probe::none;

  std::jthread prober_;
  std::jthread thread_;  ///< last, since it starts the prober and must end before it
};

}  // namespace warpshmem
