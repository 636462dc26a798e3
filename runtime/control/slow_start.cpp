#include "runtime/control/slow_start.h"

#include <utility>
#include <vector>

#include "runtime/base/error.h"
#include "runtime/base/log.h"
#include "runtime/base/thread.h"

namespace warpshmem::bootstrap {

void warn_of_slow_start(std::string_view waiter, std::string_view purpose, std::string_view missing,
                        Seconds timeout) {
  log_warning(waiter, " has waited ", kPatience.count(), " s in ", purpose, " for ", missing,
              "; it gives up after ", timeout.count(), " s (WARPSHMEM_TIMEOUT)");
}

Reminder::Reminder(std::string waiter, Deadline deadline,
                   std::function<std::optional<std::string>()> awaited) {
  if (deadline.span() <= kPatience) return;
  const auto is_over = [over = over_.get_future().share()](Seconds within) {
    return is_ready_by(over, Deadline::after(within));
  };
  thread_ = start_thread("warpshmem-wait", [waiter = std::move(waiter), timeout = deadline.span(),
                                            awaited = std::move(awaited), is_over] {
    if (is_over(kPatience)) return;
    const std::optional<std::string> missing = awaited();
    if (missing && !is_over(Seconds(0))) warn_of_slow_start(waiter, "init", *missing, timeout);
  });
}

Reminder::~Reminder() {
  over_.set_value();
  if (thread_.joinable()) thread_.join();
}

Lobby::Lobby(std::string job, int rank, int size)
    : job_(std::move(job)), rank_(rank), size_(size), seat_(take(rank)) {}

bool Lobby::claim_voice() {
  voice_ = take(-1);
  return voice_.has_value();
}

std::string Lobby::name_unseen() const {
  std::vector<int> unseen;
  for (int pe = 0; pe < size_; ++pe) {
    if (pe != rank_ && !is_taken(pe)) unseen.push_back(pe);
  }
  if (unseen.empty()) return "the launcher's answer";
  if (unseen.size() == 1) return name_pes(unseen);
  return concat("one or more of ", name_pes(unseen), " (only arrivals on this machine are known)");
}

std::uint64_t Lobby::socket_name(int seat) const {
  return std::hash<std::string>()(concat(job_, "/", size_, "/", seat));
}

std::optional<Listener> Lobby::take(int seat) const {
  try {
    return Listener(socket_name(seat));
  } catch (const Error&) {
    return std::nullopt;
  }
}

bool Lobby::is_taken(int seat) const {
  try {
    return static_cast<bool>(connect_to({socket_name(seat), {}}, Deadline::after(Seconds(0))));
  } catch (const Error&) {
    return false;
  }
}

}  // namespace warpshmem::bootstrap
