// The first phase of init: the PEs compare their settings and learn where each runs.
#pragma once

#include "core/backend/selection.h"
#include "runtime/control/oob_group.h"
#include "transports/transport.h"

namespace warpshmem {

struct PeerInfo {
  Backend backend = Backend::cpu;
  std::vector<Place> places;

  /// The PEs, in order, whose place satisfies `wanted`.
  [[nodiscard]] std::vector<int> pes_where(const std::function<bool(const Place&)>& wanted) const;
};

/// `problems` are the settings that this PE could not read; they fail the phase on all.
[[nodiscard]] PeerInfo exchange_peer_info(OobGroup& world, const Settings& settings,
                                          const std::vector<std::string>& problems,
                                          bool has_device_code);

}  // namespace warpshmem
