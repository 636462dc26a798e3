// One job, from the PEs having met to their parting. Init has two stages, because a program may
// choose its GPU by its rank: the first needs no GPU, and the second makes the Resources.
#pragma once

#include <memory>

#include "core/job/resources.h"
#include "core/monitor/deadlock_detector.h"

namespace warpshmem {

class Job {
 public:
  Job(Settings settings, std::unique_ptr<Control> control);

  /// The first stage. `problems` are the settings that this PE could not read.
  void bootstrap(const std::vector<std::string>& problems);

  /// The second stage, if every PE has chosen a GPU. `device` chooses one unless it is negative.
  void start_if_ready(int device);

  /// The second stage, whenever the slowest PE gets here.
  void start();

  /// Waits for all PEs, however slow, and releases everything.
  void finalize();

  /// The same for a process that is exiting, whose GPU may be gone: it releases nothing.
  void depart();

  /// The collective host call that this PE waits in, or nothing. Any thread may ask.
  [[nodiscard]] std::string current_call() const;

  [[nodiscard]] Control& control() { return *control_; }
  [[nodiscard]] TeamTable& teams() { return teams_; }
  /// Null between the two stages.
  [[nodiscard]] Resources* resources() { return resources_.get(); }

 private:
  OobGroup& world() { return *teams_.at(NVSHMEM_TEAM_WORLD).members; }
  /// Gives the world's meetings a deadline until the result is dropped.
  Undo within_deadlines();
  void make_resources();
  void watch_for_deadlocks();

  Settings settings_;
  TeamTable teams_;  ///< outlives the control thread, whose ending handler reads it
  std::unique_ptr<Control> control_;
  PeerInfo peers_;
  std::unique_ptr<Resources> resources_;
  std::unique_ptr<DeadlockDetector> deadlock_detector_;
};

}  // namespace warpshmem
