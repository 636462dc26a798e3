// Decides whether a peer that has been silent for the timeout means that the link to it is down.
//
// It may instead be that a PE is stopped, as in a debugger. That need not be the silent one, since
// buffers that wait for a stopped PE are lacking for the others. So the time counts only while the
// control plane finds every PE running. The control plane also reports a dead PE or host.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "runtime/net/host_probe.h"
#include "transports/proxy/endpoint.h"

namespace warpshmem::proxy {

class LinkMonitor {
 public:
  /// `ping_all` is as Control::ping_all(). If it is null, all PEs count as running.
  LinkMonitor(const Endpoint& endpoint, Seconds timeout, std::function<std::uint64_t()> ping_all)
      : endpoint_(endpoint), timeout_(timeout), ping_all_(std::move(ping_all)) {}

  /// Call it often, with the peers that are overdue now. Throws once the link to one is down.
  void look(const std::vector<int>& overdue);

 private:
  struct Silence {
    Seconds while_all_ran{};
    std::optional<HostProbe> probe;
  };

  [[nodiscard]] bool all_have_answered();
  [[nodiscard]] bool is_down(int pe, Silence& silence) const;

  const Endpoint& endpoint_;
  Seconds timeout_;
  std::function<std::uint64_t()> ping_all_;
  std::map<int, Silence> silences_;
  std::optional<std::uint64_t> rounds_;
  Deadline next_look_ = Deadline::never();
  Deadline warning_ = Deadline::never();
};

}  // namespace warpshmem::proxy
