#include "core/routing/window_proxy.h"

#include "runtime/heap/host_mapper.h"
#include "transports/proxy/node_proxy.h"

namespace warpshmem {
namespace {

Settings with_only_proxy(Settings settings) {
  settings.disable_p2p = true;
  settings.enable_ibgda = false;
  return settings;
}

PeerVaRange range_on_node(const TransportContext& job) {
  const Place& own = job.place(job.my_pe);
  return {own.slot, static_cast<int>(std::ranges::count(job.places, own.node, &Place::node)),
          node_proxy_segment().bytes};
}

}  // namespace

WindowProxy::WindowProxy(OobGroup& world, const TransportContext& job, bool outlives_peers)
    : settings_(with_only_proxy(job.settings)) {
  const PeerVaRange range = range_on_node(job);
  const Segment segment = node_proxy_segment();
  Undo offer;
  world.agree_on_status("starting a proxy", [&] {
    heap_.emplace(make_peer_va_memory(std::make_unique<HostMapper>(), range), range.span);
    heap_->commit(segment, PageUse::library);
    offer = heap_->memory().offer(segment);
    network_ = std::make_unique<Network>(
        TransportContext{settings_, job.my_pe, job.places, *heap_, range.span, true, job.gpu,
                         job.kernels, job.link_to, job.fail, job.has_job_ended, job.ping_all});
  });
  if (outlives_peers) network_->outlive_peers();
  // Only between nodes, or if the user has named a provider, does it take libfabric.
  const bool stays_on_node = range.slots == std::ssize(job.places) && settings_.provider.empty();
  network_->want(stays_on_node ? Network::WantedProxy::of_node
                               : Network::WantedProxy::over_libfabric);
  network_->connect(world, segment);
  if (network_->remote_transport() == nullptr) {
    throw CollectiveError(Status::not_supported, network_->why_no_proxy());
  }
}

}  // namespace warpshmem
