// Reports waits that last longer than WARPSHMEM_WATCHDOG, and lets them go on.
//
// A wait on the program's words reports itself (operations/wait_timer.h). A collective need not:
// its team's state shows whose message is missing.
#pragma once

#include <array>
#include <atomic>
#include <map>

#include "core/team/team_maker.h"
#include "runtime/base/thread.h"

namespace warpshmem {

class Watchdog {
 public:
  /// `host_state` has the queues of host threads.
  Watchdog(Seconds timeout, Device& device, const Network& network, const TeamMaker& teams,
           const DeviceState& state, const DeviceState& host_state, std::size_t first_allocation);

  /// The same time in the unit of DeviceState::watchdog_ticks.
  [[nodiscard]] static std::uint32_t ticks_in(Seconds timeout);

 private:
  struct Stall {
    std::string what;
    Deadline::Clock::time_point since;
    bool is_reported = false;
  };

  void report_waits();
  void report_teams_and_queues();
  void report_team(int handle);

  Seconds timeout_;
  Device& device_;
  const Network& network_;
  const TeamMaker& teams_;
  DeviceState state_;
  DeviceState host_state_;
  const char* first_allocation_;
  WordReader read_;
  std::array<Stall, Reports::kWaits> last_waits_;
  std::array<bool, Reports::kWaits> claimed_waits_ = {};
  std::map<int, Stall> stalls_;
  std::atomic<bool> queues_are_wanted_ = false;
  // Two threads, since a CUDA call of the program can hold up a read of GPU memory.
  std::jthread wait_thread_;
  std::jthread gpu_thread_;
};

}  // namespace warpshmem
