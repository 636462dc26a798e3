// The test at init that P2P carries data. With ACS or an IOMMU, CUDA can report peer access, and
// map a peer's heap, on a link that loses every write.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/routing/reach_map.h"
#include "runtime/control/oob_group.h"
#include "transports/transport.h"

namespace warpshmem {

/// For each PE that misses any word, the PEs that wrote them.
using LostWrites = std::map<int, std::vector<int>>;

/// Collective, and the result is the same on all. A kernel of each PE writes a word to each peer
/// that `map` joins it to by P2P, also on its own GPU, and the peer looks for it. It needs a GPU.
[[nodiscard]] LostWrites test_p2p(OobGroup& world, const TransportContext& context,
                                  const ReachMap& map);

/// The same for multicast addresses, which lie `distance` from our heap. Each PE stores a word
/// once, and all of its load/store domain look for it. It throws on all if one does not find it.
void test_multicast(OobGroup& world, const TransportContext& context,
                    const std::vector<int>& domains, std::ptrdiff_t distance);

/// Those of `lost` that are between two PEs, in either direction.
[[nodiscard]] LostWrites lost_between(const LostWrites& lost, int one, int other);

/// Names the PEs, the likely cause and the remedy.
[[nodiscard]] std::string explain_lost_writes(const LostWrites& lost,
                                              const std::vector<Place>& places);

}  // namespace warpshmem
