// The host half of the P2P transport: it maps the heaps of the mapping domain's other PEs.
#pragma once

#include <memory>
#include <span>

#include "transports/transport.h"

namespace warpshmem {

[[nodiscard]] std::unique_ptr<Transport> make_p2p_transport(const TransportContext& context);

/// What P2P can do towards another PE of the mapping domain, provided that its heap then maps.
[[nodiscard]] Reach judge_link(const GpuLink& link, bool heap_in_host_memory);

/// Whether a PE on another GPU may come to reach the heap of `my_pe` by P2P.
[[nodiscard]] bool other_gpus_may_map(int my_pe, std::span<const Place> places,
                                      const std::function<GpuLink(int pe)>& link_to,
                                      bool heap_in_host_memory);

/// Sets the state's peer VA range: the longest run of PEs around ours that are mapped evenly.
void find_va_range(DeviceState& state, std::span<const PeerRoute> routes);

}  // namespace warpshmem
