#include "runtime/control/slow_start.h"

#include <utility>
#include <vector>

#include "runtime/base/error.h"
#include "runtime/base/log.h"
#include "runtime/base/thread.h"

namespace warpshmem {

void warn_of_slow_start(std::string_view waiter, std::string_view purpose, std::string_view missing,
                        Seconds timeout) {
  log_warning(waiter, " has waited ", kSlowStartThreshold.count(), " s in ", purpose, " for ",
              missing, "; it gives up after ", timeout.count(), " s (WARPSHMEM_TIMEOUT)");
}

std::jthread warn_if_slow(std::string waiter, Deadline deadline,
                          std::function<std::optional<std::string>()> awaited) {
  if (deadline.span() <= kSlowStartThreshold) return {};
  return start_thread(
      "warpshmem-wait", [waiter = std::move(waiter), timeout = deadline.span(),
                         awaited = std::move(awaited)](const std::stop_token& stop) {
        const auto ends_within = [&](Seconds slice) { return !sleep_unless_stopped(stop, slice); };
        if (Deadline::after(kSlowStartThreshold).wait(ends_within)) return;
        const std::optional<std::string> missing = awaited();
        if (missing && !stop.stop_requested())
          warn_of_slow_start(waiter, "init", *missing, timeout);
      });
}

LocalPresence::LocalPresence(std::string job, int rank, int size)
    : job_(std::move(job)), rank_(rank), size_(size), slot_(take(rank)) {}

bool LocalPresence::claim_reporter() {
  reporter_ = take(-1);
  return reporter_.has_value();
}

std::string LocalPresence::name_unseen() const {
  std::vector<int> unseen;
  for (int pe = 0; pe < size_; ++pe) {
    if (pe != rank_ && !is_taken(pe)) unseen.push_back(pe);
  }
  if (unseen.empty()) return "the launcher's answer";
  if (unseen.size() == 1) return name_pes(unseen);
  return concat("one or more of ", name_pes(unseen), " (only arrivals on this machine are known)");
}

std::uint64_t LocalPresence::socket_name(int slot) const {
  return std::hash<std::string>()(concat(job_, "/", size_, "/", slot));
}

std::optional<Listener> LocalPresence::take(int slot) const {
  try {
    return Listener(socket_name(slot));
  } catch (const Error&) {
    return std::nullopt;
  }
}

bool LocalPresence::is_taken(int slot) const {
  try {
    return static_cast<bool>(connect_to({socket_name(slot), {}}, Deadline::after(Seconds(0))));
  } catch (const Error&) {
    return false;
  }
}

}  // namespace warpshmem
