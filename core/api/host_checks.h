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

}  // namespace warpshmem
