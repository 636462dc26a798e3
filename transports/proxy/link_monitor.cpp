#include "transports/proxy/link_monitor.h"

#include <algorithm>

#include "runtime/base/log.h"

namespace warpshmem::proxy {
namespace {

constexpr Seconds kPingPeriod{0.25};
/// For a proxy that has just been continued to come to our request.
constexpr Seconds kTimeToCatchUp{3};
/// By then the control plane has reported a lost host.
constexpr Seconds kTimeToWarning{10};

}  // namespace

void LinkMonitor::look(const std::vector<int>& overdue) {
  std::erase_if(silences_,
                [&](const auto& entry) { return std::ranges::count(overdue, entry.first) == 0; });
  if (overdue.empty()) return;
  if (silences_.empty()) {
    rounds_.reset();
    next_look_ = Deadline::after(Seconds(0));
    warning_ = Deadline::after(kTimeToWarning);
  }
  if (!next_look_.passed()) return;
  next_look_ = Deadline::after(kPingPeriod);

  const bool all_run = all_have_answered();
  for (const int pe : overdue) {
    Silence& silence = silences_[pe];
    if (!all_run || !is_down(pe, silence)) continue;
    throw Error(Status::internal, "PE ", pe, " has not answered for ", timeout_.count(),
                " s (WARPSHMEM_TIMEOUT), although its process runs; the link to it is down, or a ",
                "firewall drops the proxy's traffic");
  }
  if (all_run || !warning_.passed()) return;
  warning_ = Deadline::never();
  log_warning("the proxy has had no answer from ", name_pes(overdue), " for more than ",
              timeout_.count(), " s, and some PE is stopped; the job waits until that PE goes on");
}

bool LinkMonitor::all_have_answered() {
  if (!ping_all_) return true;
  const std::uint64_t rounds = ping_all_();
  return std::exchange(rounds_, rounds).value_or(rounds) != rounds;
}

bool LinkMonitor::is_down(int pe, Silence& silence) const {
  silence.while_all_ran += kPingPeriod;
  const std::optional<sockaddr_storage> address = endpoint_.tcp_address_of(pe);
  if (!address) return silence.while_all_ran > kTimeToCatchUp;
  if (!silence.probe) silence.probe.emplace(*address);
  return silence.probe->look() == HostProbe::Result::unanswered ||
         silence.while_all_ran > longest_backoff(timeout_);
}

}  // namespace warpshmem::proxy
