// Watches the word by which device code ends the job (Router::raise).
#pragma once

#include "core/routing/network.h"
#include "runtime/base/periodic.h"

namespace warpshmem {

class DeviceErrorMonitor {
 public:
  DeviceErrorMonitor(const DeviceState& state, Control& control, const Network& network);

 private:
  void look() const;

  const DeviceState& state_;
  Control& control_;
  const Network& network_;
  Periodic thread_;
};

/// What went wrong, for an alarm that is a fault. Host calls use the same words.
[[nodiscard]] std::string describe_fault(DeviceError error, int detail, const Network& network);

}  // namespace warpshmem
