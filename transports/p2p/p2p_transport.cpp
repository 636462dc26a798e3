#include "transports/p2p/p2p_transport.h"

#include <algorithm>

namespace warpshmem {
namespace {

constexpr const char* kHiddenHeapRemedy =
    "; its GPU is hidden from this process by CUDA_VISIBLE_DEVICES, a container or MIG: let every "
    "PE see all GPUs, or set NVSHMEM_HEAP_KIND=SYSMEM";

class P2pTransport final : public Transport {
 public:
  explicit P2pTransport(TransportContext context) : context_(std::move(context)) {}

  [[nodiscard]] TransportId id() const override { return TransportId::p2p; }
  [[nodiscard]] const char* name() const override { return "p2p"; }
  [[nodiscard]] std::string endpoint() const override { return "loads and stores"; }

  Bytes expose(Segment segment) override { return context_.heap.memory().export_handle(segment); }

  Reach probe(int pe, Segment first, ByteView key) override {
    if (pe == context_.my_pe) return {true, true, {}};
    if (context_.settings.disable_p2p) return {false, false, "NVSHMEM_DISABLE_P2P is set"};
    if (!context_.place(pe).may_map(context_.place(context_.my_pe))) {
      return {false, false, "it runs on another machine, or in another network namespace"};
    }
    const GpuLink link = context_.link_to(pe);
    Reach reach = judge_link(link, context_.heap_in_host_memory);
    try {
      if (reach.data) map(pe, first, key, Deadline::after(context_.settings.timeout));
    } catch (const Error& error) {
      const bool is_hidden =
          !link.visible && !context_.heap_in_host_memory && !context_.place(pe).nvlink;
      return {false, false, concat(error.what(), is_hidden ? kHiddenHeapRemedy : "")};
    }
    return reach;
  }

  /// After init only death ends a wait, and a peer may be stopped for any time.
  void attach(int pe, Segment segment, ByteView key) override {
    map(pe, segment, key, Deadline::never());
  }

  void publish(Publication& to) override {
    for (int pe = 0; PeerRoute& route : to.routes) {
      if (route.data == id())
        route.heap_distance = context_.heap.memory().distance_to(context_.place(pe).heap_slot());
      ++pe;
    }
    find_va_range(to.state, to.routes);
  }

 private:
  void map(int pe, Segment segment, ByteView key, Deadline deadline) {
    if (pe != context_.my_pe)
      context_.heap.map_peer(context_.place(pe).heap_slot(), key, segment, deadline);
  }

  TransportContext context_;
};

}  // namespace

std::unique_ptr<Transport> make_p2p_transport(const TransportContext& context) {
  return std::make_unique<P2pTransport>(context);
}

Reach judge_link(const GpuLink& link, bool heap_in_host_memory) {
  if (link.same_gpu) return {true, true, {}};
  if (heap_in_host_memory) {
    if (link.host_atomics) return {true, true, {}};
    return {true, false, "the GPUs have no atomics on host memory; unset NVSHMEM_HEAP_KIND"};
  }
  if (!link.visible && !link.is_known_by_nvml) {
    return {true, false,
            "its GPU is hidden from this process and from NVML, so atomics between the two cannot "
            "be confirmed; let every PE see all GPUs and choose one with cudaSetDevice"};
  }
  if (!link.peer_access) {
    return {false, false, "the GPUs have no peer access; NVSHMEM_HEAP_KIND=SYSMEM needs none"};
  }
  if (!link.peer_atomics) return {true, false, "the link between the GPUs carries no atomics"};
  return {true, true, {}};
}

bool other_gpus_may_map(int my_pe, std::span<const Place> places,
                        const std::function<GpuLink(int pe)>& link_to, bool heap_in_host_memory) {
  const Place& own = places[static_cast<std::size_t>(my_pe)];
  for (int pe = 0; pe < std::ssize(places); ++pe) {
    if (pe == my_pe || !own.may_map(places[static_cast<std::size_t>(pe)])) continue;
    const GpuLink link = link_to(pe);
    if (!link.same_gpu && judge_link(link, heap_in_host_memory).data) return true;
  }
  return false;
}

void find_va_range(DeviceState& state, std::span<const PeerRoute> routes) {
  const auto route = [&](int pe) { return routes[static_cast<std::size_t>(pe)]; };
  const auto is_mapped = [&](int pe) {
    return pe >= 0 && pe < state.n_pes && route(pe).data == TransportId::p2p;
  };
  const int me = state.my_pe;
  std::int64_t stride = 0;
  if (is_mapped(me - 1)) stride = -route(me - 1).heap_distance;
  if (is_mapped(me + 1)) stride = route(me + 1).heap_distance;
  const auto fits = [&](int pe) {
    return is_mapped(pe) && route(pe).heap_distance == (pe - me) * stride;
  };
  int first = me;
  int end = me + 1;
  while (fits(first - 1)) --first;
  while (fits(end)) ++end;

  const bool has_atomics =
      std::all_of(routes.begin() + first, routes.begin() + end,
                  [](const PeerRoute& peer) { return peer.atomics == TransportId::p2p; });
  state.range_first = first;
  state.range_stride = stride;
  state.range_pes = static_cast<std::uint32_t>(end - first);
  state.atomic_range_pes = has_atomics ? state.range_pes : 0;
}

}  // namespace warpshmem
