// The proxy transport: a CPU thread sends this PE's requests over libfabric, and serves peers'.
#pragma once

#include <memory>

#include "transports/proxy/device_choice.h"
#include "transports/transport.h"

namespace warpshmem {

/// The libfabric providers to try, best first. The list is the same on all PEs.
[[nodiscard]] std::vector<std::string> proxy_providers(const TransportContext& context);

/// Throws if something is lacking that no choice of provider can mend.
void check_proxy_needs(const TransportContext& context);

/// How the proxy reaches a heap.
struct ProxyAccess {
  bool uses_dma_buf = true;
  std::string staging_reason = {};  ///< if there is one, it uses no RMA
};

/// The devices of one provider that this PE would take.
class ProxyOffer {
 public:
  /// Throws if the provider has devices here, and none can be used.
  ProxyOffer(const TransportContext& context, std::string provider);

  /// None if the provider has no device here.
  [[nodiscard]] proxy::AddressFamilies families() const {
    return choice_ ? choice_->families() : 0;
  }
  /// Why the job will be slower than this host allows, if it will.
  [[nodiscard]] std::string warning() const;
  /// What to try first. Up to libfabric 2.4, cxi misreads a dma-buf and registers nothing. It gets
  /// one by itself.
  [[nodiscard]] ProxyAccess best_access() const { return {provider_ != "cxi"}; }
  /// `common` are the families that all PEs have.
  [[nodiscard]] std::unique_ptr<Transport> open(proxy::AddressFamilies common,
                                                ProxyAccess access) const;

 private:
  const TransportContext& context_;
  std::string provider_;
  std::shared_ptr<Machine> machine_ = std::make_shared<Machine>();
  std::optional<proxy::DeviceChoice> choice_;
};

/// The providers that do have a device here, for a message.
[[nodiscard]] std::string proxy_providers_present();

}  // namespace warpshmem
