#include "core/monitor/watchdog.h"

#include <algorithm>
#include <cmath>

#include "core/monitor/call_texts.h"
#include "core/monitor/stall_texts.h"
#include "runtime/base/log.h"

namespace warpshmem {
namespace {

Seconds look_period(Seconds timeout) {
  return std::clamp(timeout / 4, Seconds(0.01), Seconds(0.5));
}

}  // namespace

Watchdog::Watchdog(Seconds timeout, Device& device, const Network& network, const TeamMaker& teams,
                   const DeviceState& state, const DeviceState& host_state,
                   std::size_t first_allocation)
    : timeout_(timeout),
      device_(device),
      network_(network),
      teams_(teams),
      state_(state),
      host_state_(host_state),
      first_allocation_(state.heap + first_allocation),
      read_(device.inspector()),
      wait_thread_(
          start_periodic("warpshmem-waits", look_period(timeout), [this] { report_waits(); })),
      gpu_thread_(start_periodic("warpshmem-teams", look_period(timeout),
                                 [this] { report_teams_and_queues(); })) {}

std::uint32_t Watchdog::ticks_in(Seconds timeout) {
  return static_cast<std::uint32_t>(std::ceil(std::ldexp(timeout.count() * 1e9, -kTickShift)));
}

void Watchdog::report_waits() {
  const auto now = Deadline::Clock::now();
  for (std::size_t slot = 0; slot < Reports::kWaits; ++slot) {
    Report<StuckWait>& report = state_.reports->waits[slot];
    // A writer has long finished with what it had claimed at our last look.
    const bool is_complete = report.is_written() || claimed_waits_[slot];
    claimed_waits_[slot] = !is_complete && report.is_claimed();
    if (!is_complete) continue;
    std::string what = describe_wait(report.content, state_, first_allocation_);
    report.clear();
    // Many threads may wait for one word.
    Stall& last = last_waits_[slot];
    if (what == last.what && now - last.since < timeout_) continue;
    log_warning("watchdog: a thread has waited ", timeout_.count(), " s for ", what);
    last = {std::move(what), now};
    queues_are_wanted_ = true;
  }
}

void Watchdog::report_teams_and_queues() {
  try {
    for (const int handle : teams_.ever_installed()) report_team(handle);
    if (!queues_are_wanted_.exchange(false)) return;
    std::string queues = network_.describe_queues(host_state_, read_host_word);
    if (device_.device_code() != nullptr) {
      queues = concat("of kernels: ", network_.describe_queues(state_, read_),
                      "; of the host: ", queues);
    }
    log_warning("watchdog: queues: ", queues);
  } catch (const Error& error) {
    // A kernel has failed or the process is ending, which the program's own calls report.
    log_info("the watchdog cannot read the GPU: ", error.what());
  }
}

void Watchdog::report_team(int handle) {
  const auto now = Deadline::Clock::now();
  const std::string what = describe_collective(team_state(state_, handle), read_);
  Stall& stall = stalls_[handle];
  if (what != stall.what) stall = {what, now};
  if (what.empty() || stall.is_reported || now - stall.since < timeout_) return;
  log_warning("watchdog: a collective has waited ", timeout_.count(), " s for ", what, " of ",
              name_team(handle));
  stall.is_reported = true;
  queues_are_wanted_ = true;
}

}  // namespace warpshmem
