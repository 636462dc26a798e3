// The IBGDA transport: kernels and host threads write mlx5 NICs' queues themselves.
#pragma once

#include <memory>

#include "transports/transport.h"

namespace warpshmem {

/// Whether the job would take DC for any of its queues. All PEs give the same answer.
[[nodiscard]] bool ibgda_prefers_dc(const TransportContext& context);

/// Opens this PE's NICs and makes its queues. Throws with the reason if it cannot.
[[nodiscard]] std::unique_ptr<Transport> make_ibgda_transport(const TransportContext& context,
                                                              bool may_use_dc);

}  // namespace warpshmem
