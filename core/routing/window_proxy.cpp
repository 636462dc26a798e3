#include "core/routing/window_proxy.h"

#include "runtime/heap/host_mapper.h"

namespace warpshmem {
namespace {

Settings with_only_proxy(Settings settings) {
  settings.disable_p2p = true;
  settings.enable_ibgda = false;
  return settings;
}

}  // namespace

WindowProxy::WindowProxy(OobGroup& world, const TransportContext& job, bool outlives_peers)
    : settings_(with_only_proxy(job.settings)),
      heap_(make_peer_va_memory(std::make_unique<HostMapper>(), {0, 1, kHeapPage}), kHeapPage),
      network_({settings_, job.my_pe, job.places, heap_, kHeapPage, true, job.gpu, job.kernels,
                job.link_to, job.fail, job.has_job_ended, job.ping_all}) {
  constexpr Segment kPage = {0, kHeapPage};
  world.agree_on_status("starting a proxy", [&] { heap_.commit(kPage, PageUse::library); });
  if (outlives_peers) network_.outlive_peers();
  network_.want_proxy();
  network_.connect(world, kPage);
  if (network_.remote_transport() == nullptr) {
    throw CollectiveError(Status::not_supported, network_.why_no_proxy());
  }
}

}  // namespace warpshmem
