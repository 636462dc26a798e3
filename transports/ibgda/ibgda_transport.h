// The IBGDA transport: kernels and host threads write mlx5 NICs' queues themselves.
#pragma once

#include <memory>

#include "transports/transport.h"

namespace warpshmem {

/// Opens this PE's NICs and makes its queues. Throws with the reason if it cannot.
[[nodiscard]] std::unique_ptr<Transport> make_ibgda_transport(const TransportContext& context);

}  // namespace warpshmem
