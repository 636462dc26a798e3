// Polls the word by which device code ends the job (Router::raise).
#pragma once

#include "core/routing/network.h"
#include "runtime/base/thread.h"

namespace warpshmem {

/// It runs until the result is dropped, which `state` and `network` outlive.
[[nodiscard]] std::jthread monitor_device_errors(const DeviceState& state, const Network& network,
                                                 std::function<void(const Abort&)> abort);

/// What went wrong. Host calls use the same words as kernels.
[[nodiscard]] std::string describe_fault(const Fault& fault, const Network& network);

}  // namespace warpshmem
