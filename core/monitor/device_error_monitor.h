// Polls the word by which device code ends the job (Router::raise).
#pragma once

#include "core/routing/network.h"
#include "runtime/base/periodic.h"

namespace warpshmem {

class DeviceErrorMonitor {
 public:
  DeviceErrorMonitor(const DeviceState& state, const Network& network,
                     std::function<void(const Abort&)> abort);

 private:
  void look() const;

  const DeviceState& state_;
  const Network& network_;
  std::function<void(const Abort&)> abort_;
  Periodic thread_;
};

/// What went wrong. Host calls use the same words as kernels.
[[nodiscard]] std::string describe_fault(const Fault& fault, const Network& network);

}  // namespace warpshmem
