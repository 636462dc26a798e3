// A proxy for the windows of a job on one node. Its frames go through shared memory, so it needs no
// libfabric, and no peer ever writes this PE's memory itself.
#pragma once

#include <memory>

#include "transports/transport.h"

namespace warpshmem {

/// The one segment of its context's heap, which is shared host memory and holds its mailbox.
[[nodiscard]] Segment node_proxy_segment();

[[nodiscard]] std::unique_ptr<Transport> make_node_proxy(const TransportContext& context);

}  // namespace warpshmem
