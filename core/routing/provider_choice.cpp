// The part of Network::connect() in which the PEs agree on a libfabric provider for the proxy.
#include <algorithm>

#include "core/routing/network.h"
#include "runtime/base/log.h"
#include "runtime/control/slow_start.h"
#include "transports/proxy/proxy_transport.h"

namespace warpshmem {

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
  for (const std::string& provider : proxy_providers(context_)) {
    try {
      std::optional<Survey> with_proxy = start_proxy(world, first, provider, {});
      if (with_proxy && !rma_works(world)) {
        transports_.resize(others);
        with_proxy = start_proxy(world, first, provider, "RMA failed its test");
      }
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
std::optional<Network::Survey> Network::start_proxy(OobGroup& world, Segment first,
                                                    const std::string& provider,
                                                    const std::string& staging_reason) {
  const std::size_t others = transports_.size();
  const std::vector<Bytes> opened = world.allgather("init (opening libfabric)", [&] {
    if (auto proxy = make_proxy_transport(context_, provider, staging_reason)) {
      transports_.push_back(std::move(proxy));
    }
    return to_wire(transports_.size() > others);
  });
  const auto lacking = std::ranges::count(opened, to_wire(false));
  if (lacking == std::ssize(opened)) return std::nullopt;
  if (lacking != 0) {
    world.agree_on_status("init (opening libfabric)", [&] {
      if (transports_.size() > others) return;
      throw Error(Status::not_supported, "the provider has no device there; libfabric offers ",
                  proxy_providers_present());
    });
  }
  Survey with_proxy = survey(world, first);
  test_proxy(world, "init (testing libfabric)", TrafficTest::messages);
  return with_proxy;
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

/// A failed RMA can break its connection, so after false the proxy has to start anew.
bool Network::rma_works(OobGroup& world) {
  try {
    test_proxy(world, "init (testing RMA)", TrafficTest::rma);
    return true;
  } catch (const CollectiveError& error) {
    if (context_.my_pe == 0) log_warning("the proxy stages all transfers: ", error.what());
    return false;
  }
}

}  // namespace warpshmem
