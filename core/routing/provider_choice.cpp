// The part of Network::connect() in which the PEs agree on a libfabric provider for the proxy.
#include <algorithm>

#include "core/routing/network.h"
#include "runtime/base/log.h"
#include "runtime/control/slow_start.h"
#include "transports/proxy/proxy_transport.h"

namespace warpshmem {
namespace {

constexpr const char* kOpening = "init (opening libfabric)";

/// The families of addresses that all PEs have, from what each has said. Throws on all if there is
/// none, and gives none only if no PE has a device.
proxy::AddressFamilies common_families(OobGroup& world, const std::vector<Bytes>& offers,
                                       proxy::AddressFamilies own) {
  proxy::AddressFamilies common = ~0U;
  std::size_t lacking = 0;
  for (const Bytes& offer : offers) {
    const auto families = from_wire<proxy::AddressFamilies>(offer);
    common &= families;
    lacking += families == 0 ? 1 : 0;
  }
  if (common != 0 || lacking == offers.size()) return common;
  world.agree_on_status(kOpening, [&] {
    if (lacking == 0) {
      throw Error(Status::not_supported,
                  "the NICs have no kind of address in common; this one has ",
                  proxy::name_families(own));
    }
    if (own != 0) return;
    throw Error(Status::not_supported, "the provider has no device there; libfabric offers ",
                proxy_providers_present());
  });
  return 0;
}

/// Most hosts of a cluster are alike, so the first speaks for all.
void print_first_warning(const std::vector<Bytes>& offers, const TransportContext& context) {
  for (int pe = 0; pe < std::ssize(offers); ++pe) {
    WireReader reader(offers[static_cast<std::size_t>(pe)]);
    reader.get<proxy::AddressFamilies>();
    const std::string warning = reader.get_text();
    if (!warning.empty())
      return log_warning("for PE ", pe, " on ", context.place(pe).host, ", ", warning);
  }
}

}  // namespace

void Network::add_proxy(OobGroup& world, Segment first, Survey& known) {
  if (context_.settings.remote_transport == "none") {
    why_no_proxy_ = "NVSHMEM_REMOTE_TRANSPORT is none; unset it to use the proxy";
    return;
  }
  try {
    world.agree_on_status("init (preparing the proxy)", [&] { check_proxy_needs(context_); });
  } catch (const CollectiveError& error) {
    why_no_proxy_ = error.what();
    return;
  }
  choose_provider(world, first, known);
}

/// All PEs go down one list of providers together, and keep the first that works for all.
void Network::choose_provider(OobGroup& world, Segment first, Survey& known) {
  const std::size_t others = transports_.size();
  std::string absent;
  std::string failures;
  std::vector<std::string> providers = proxy_providers(context_);
  // A peer that is killed while it holds a lock of shm leaves our proxy spinning for good.
  if (outlives_peers_ && std::erase(providers, "shm") != 0 && providers.empty())
    providers = {"tcp"};
  for (const std::string& provider : providers) {
    try {
      std::optional<Survey> with_proxy = try_provider(world, first, provider);
      if (!with_proxy) {
        add_item(absent, ", ", provider);
        continue;
      }
      known = std::move(*with_proxy);
      if (!failures.empty() && context_.my_pe == 0) {
        log_warning("the proxy falls back to libfabric's provider ", provider, ". ", failures);
      }
      return;
    } catch (const CollectiveError& error) {
      transports_.resize(others);
      add_item(failures, "; ", provider, ": ", error.what());
    }
  }
  why_no_proxy_ = failures;
  if (absent.empty()) return;
  add_item(why_no_proxy_, "; ", "libfabric has no device for ", absent,
           "; NVSHMEM_LIBFABRIC_PROVIDER can name ", proxy_providers_present());
}

/// Nothing if no PE has a device of the provider. Throws on all unless it carries messages for all.
std::optional<Network::Survey> Network::try_provider(OobGroup& world, Segment first,
                                                     const std::string& provider) {
  std::optional<ProxyOffer> found;
  const std::vector<Bytes> offers = world.allgather(kOpening, [&] {
    const ProxyOffer& own = found.emplace(context_, provider);
    return WireWriter().put(own.families()).put_text(own.warning()).take();
  });
  const ProxyOffer& offer = found.value();
  const proxy::AddressFamilies common = common_families(world, offers, offer.families());
  if (common == 0) return std::nullopt;

  // A failed RMA can break its connection, so each attempt starts the proxy anew.
  const std::size_t others = transports_.size();
  for (ProxyAccess access = offer.best_access();; transports_.resize(others)) {
    world.agree_on_status(kOpening, [&] { transports_.push_back(offer.open(common, access)); });
    Survey with_proxy = survey(world, first);
    test_proxy(world, "init (testing libfabric)", TrafficTest::messages);
    try {
      if (access.staging_reason.empty()) test_proxy(world, "init (testing RMA)", TrafficTest::rma);
      if (context_.my_pe == 0) print_first_warning(offers, context_);
      return with_proxy;
    } catch (const CollectiveError& error) {
      // A driver may take a dma-buf that the NIC then cannot reach.
      if (std::exchange(access.uses_dma_buf, false) && !context_.heap_in_host_memory) continue;
      if (context_.my_pe == 0) log_warning("the proxy stages all transfers: ", error.what());
      access.staging_reason = "RMA failed its test";
    }
  }
}

void Network::test_proxy(OobGroup& world, const char* phase, TrafficTest test) {
  Transport& proxy = *transports_.back();
  Deadline warning = context_.my_pe == 0 ? Deadline::after(kSlowStartThreshold) : Deadline::never();
  while (true) {
    const std::vector<Bytes> passed =
        world.allgather(phase, [&] { return to_wire(proxy.has_passed(test)); });
    std::vector<int> waiting = world.pes();
    std::erase_if(waiting,
                  [&](int pe) { return from_wire<bool>(passed[static_cast<std::size_t>(pe)]); });
    if (waiting.empty()) return;
    if (!warning.passed()) continue;
    warning = Deadline::never();
    warn_of_slow_start("the job", phase,
                       concat("an answer to ", name_pes(waiting), " over ", proxy.description(),
                              " (NVSHMEM_LIBFABRIC_PROVIDER can name another provider)"),
                       context_.settings.timeout);
  }
}

}  // namespace warpshmem
