// The checks of warpshmem/api/argument_checks.h as the host makes them: a fault is thrown.
#pragma once

#include "core/job/resources.h"
#include "warpshmem/api/argument_checks.h"

namespace warpshmem {

struct ThrowFault {
  const Network& network;

  [[noreturn]] void operator()(const Fault& fault) const {
    throw Error(Status::invalid_value, describe_fault(fault, network));
  }
};

using HostChecks = ArgumentChecks<ThrowFault>;

[[nodiscard]] inline HostChecks checks_for(const Resources& resources) {
  return {resources.host_state(), {resources.network()}};
}

/// For a state that the program's own headers have made, before the library fills it in.
inline void require_own_layout(const DeviceState& state) {
  if (state.layout_version == kDeviceLayoutVersion) return;
  throw Error(Status::not_supported, "the program was compiled for layout ", state.layout_version,
              " of warpshmem's state, but this library has layout ", kDeviceLayoutVersion,
              "; recompile it against this library's headers");
}

}  // namespace warpshmem
