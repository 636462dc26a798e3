#include "core/routing/nvlink_domains.h"

#include <algorithm>
#include <map>

namespace warpshmem {
namespace {

/// What rules out every domain, by what all PEs know already.
const char* obstacle_to_nvlink(const NvlinkSearch& search, std::span<const Place> places) {
  if (search.settings.disable_p2p) return "NVSHMEM_DISABLE_P2P is set";
  if (search.settings.disable_mnnvl) return "NVSHMEM_DISABLE_MNNVL is set";
  if (search.device.heap_kind() != HeapKind::gpu_growing) return "the heap is not made by CUDA VMM";
  if (std::ranges::none_of(search.processors, &Processor::has_fabric_handles)) {
    return "the GPUs have no fabric handles";
  }
  std::map<GpuId, int> node_of_gpu;
  for (std::size_t pe = 0; pe < places.size(); ++pe) {
    const int node = places[pe].node;
    if (node_of_gpu.try_emplace(search.processors[pe].gpu, node).first->second == node) continue;
    return "the nodes are namespaces that share a GPU";
  }
  return nullptr;
}

/// Each PE reserves the domain's addresses, and maps a page of the next PE on another node.
void try_fabric_handles(const NvlinkSearch& search, std::span<const Place> places) {
  constexpr Segment kPage = {0, kHeapPage};
  const auto me = static_cast<std::size_t>(search.world.rank());
  std::unique_ptr<HeapMemory> memory;
  Undo page;
  const std::vector<Bytes> handles = search.world.allgather("init (exporting to NVLink)", [&] {
    if (!places[me].nvlink) return Bytes();
    memory =
        search.device.make_heap_memory(va_range_of(places, search.world.rank(), search.heap_span));
    page = memory->commit(kPage);
    return memory->export_handle(kPage);
  });
  search.world.agree_on_status("init (importing from NVLink)", [&] {
    if (!memory) return;
    std::size_t peer = me;
    while (places[peer].node == places[me].node || !places[me].may_map(places[peer])) {
      peer = (peer + 1) % places.size();
    }
    const Undo mapping = memory->map_peer(places[peer].heap_slot(), handles[peer], kPage,
                                          Deadline::after(search.settings.timeout));
  });
}

}  // namespace

bool assign_nvlink_domains(std::span<Place> places,
                           std::span<const std::optional<FabricId>> fabrics) {
  std::map<int, std::optional<FabricId>> fabric_of_node;
  for (std::size_t pe = 0; pe < places.size(); ++pe) {
    std::optional<FabricId>& common =
        fabric_of_node.try_emplace(places[pe].node, fabrics[pe]).first->second;
    if (common != fabrics[pe]) common.reset();
  }
  std::map<FabricId, std::vector<int>> nodes_of_fabric;
  for (const auto& [node, fabric] : fabric_of_node) {
    if (fabric) nodes_of_fabric[*fabric].push_back(node);
  }
  std::map<int, int> next_slot;
  for (Place& place : places) {
    const std::optional<FabricId>& fabric = fabric_of_node[place.node];
    if (!fabric || nodes_of_fabric[*fabric].size() < 2) continue;
    const int first_node = nodes_of_fabric[*fabric].front();
    place.nvlink = {first_node, next_slot[first_node]++};
  }
  return !next_slot.empty();
}

PeerVaRange va_range_of(std::span<const Place> places, int pe, std::size_t span) {
  const Place& own = places[static_cast<std::size_t>(pe)];
  const auto slots = std::ranges::count(places, own.mapping_domain(), &Place::mapping_domain);
  return {own.heap_slot(), static_cast<int>(slots), span, own.nvlink.has_value()};
}

std::optional<std::pair<int, int>> find_unmapped_pair(std::span<const Place> places,
                                                      const ReachMap& map) {
  std::map<int, std::vector<int>> members;
  for (int pe = 0; pe < std::ssize(places); ++pe) {
    const Place& place = places[static_cast<std::size_t>(pe)];
    if (!place.nvlink) continue;
    std::vector<int>& earlier = members[place.mapping_domain()];
    for (const int other : earlier) {
      if (map.between(other, pe).data == 0) return std::pair(other, pe);
    }
    earlier.push_back(pe);
  }
  return {};
}

std::string find_nvlink_domains(const NvlinkSearch& search, std::vector<Place>& places) {
  if (std::ranges::count(places, places.front().node, &Place::node) == std::ssize(places))
    return {};
  if (const char* const obstacle = obstacle_to_nvlink(search, places)) return obstacle;
  std::vector<std::optional<FabricId>> fabrics;
  const auto own_fabric = [&] {
    const std::optional<FabricId> fabric = search.device.fabric();
    return fabric ? to_wire(*fabric) : Bytes();
  };
  for (const Bytes& bytes : search.world.allgather("init (NVLink fabrics)", own_fabric)) {
    fabrics.push_back(bytes.empty() ? std::nullopt : std::optional(from_wire<FabricId>(bytes)));
  }
  std::vector<Place> joined = places;
  if (!assign_nvlink_domains(joined, fabrics)) return "NVML shows no two nodes on one fabric";
  try {
    try_fabric_handles(search, joined);
  } catch (const CollectiveError& error) {
    return concat(error.what(),
                  "; fabric handles need nvidia-imex, and one IMEX channel for all PEs");
  }
  places = std::move(joined);
  return {};
}

}  // namespace warpshmem
