// The proxy transport: a CPU thread sends this PE's requests over libfabric, and serves peers'.
#pragma once

#include <memory>

#include "transports/transport.h"

namespace warpshmem {

/// The libfabric providers to try, best first. The list is the same on all PEs.
[[nodiscard]] std::vector<std::string> proxy_providers(const TransportContext& context);

/// Throws if something is lacking that no choice of provider can mend.
void check_proxy_needs(const TransportContext& context);

/// Null if the provider has no device here. Throws if it has one that cannot be used.
/// With a `staging_reason` it uses no RMA.
[[nodiscard]] std::unique_ptr<Transport> make_proxy_transport(const TransportContext& context,
                                                              const std::string& provider,

                                                              std::string staging_reason);

/// The providers that do have a device here, for a message.
[[nodiscard]] std::string proxy_providers_present();

}  // namespace warpshmem
