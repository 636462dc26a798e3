// Finds the nodes that one NVLink fabric joins, as in a GB200 NVL72, whose PEs can then map each
// other's heaps as those of one node do.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/backend/device.h"
#include "core/routing/reach_map.h"
#include "runtime/control/oob_group.h"

namespace warpshmem {

/// Sets the NVLink domain of each of `places` from its GPU's fabric. A domain has at least two
/// nodes, and only those whose PEs are all on its fabric. Tells whether there is any.
bool assign_nvlink_domains(std::span<Place> places,
                           std::span<const std::optional<FabricId>> fabrics);

/// The slots that the heaps of `pe`'s mapping domain take in its address space.
[[nodiscard]] PeerVaRange va_range_of(std::span<const Place> places, int pe, std::size_t span);

/// The first two PEs of one NVLink domain between which `map` has no transport, if there are any.
[[nodiscard]] std::optional<std::pair<int, int>> find_unmapped_pair(std::span<const Place> places,
                                                                    const ReachMap& map);

struct NvlinkSearch {
  const Settings& settings;
  OobGroup& world;
  Device& device;
  std::span<const Processor> processors;
  std::size_t heap_span;
};

/// Collective. It sets the domains of `places` if every PE in one can import the memory of another
/// node. Otherwise it changes none, and gives the reason, unless the job has only one node.
[[nodiscard]] std::string find_nvlink_domains(const NvlinkSearch& search,
                                              std::vector<Place>& places);

}  // namespace warpshmem
