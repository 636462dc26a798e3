#include "runtime/topology/machine.h"

#include <hwloc.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <vector>

#include "runtime/base/error.h"

namespace warpshmem {
namespace {

using CpuSet = std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)>;

CpuSet parse_cpus(const std::string& list) {
  CpuSet cpus(hwloc_bitmap_alloc(), hwloc_bitmap_free);
  hwloc_bitmap_list_sscanf(cpus.get(), list.c_str());
  return cpus;
}

std::string list_cpus(hwloc_const_bitmap_t cpus) {
  std::string list(static_cast<std::size_t>(hwloc_bitmap_list_snprintf(nullptr, 0, cpus)), '\0');
  hwloc_bitmap_list_snprintf(list.data(), list.size() + 1, cpus);
  return list;
}

hwloc_obj_t find(hwloc_topology_t topology, std::optional<PciAddress> address) {
  if (!address) return nullptr;
  return hwloc_get_pcidev_by_busid(topology, address->domain, address->bus, address->device,
                                   address->function);
}

/// How many levels lie between `from` and the first object that also holds `to`.
int levels_up(hwloc_obj_t from, hwloc_obj_t to) {
  for (int levels = 0; from != nullptr; from = from->parent, ++levels) {
    for (hwloc_obj_t above = to; above != nullptr; above = above->parent) {
      if (above == from) return levels;
    }
  }
  return INT_MAX;
}

int count_cores(hwloc_topology_t topology, hwloc_const_bitmap_t cpus) {
  const int depth = hwloc_get_type_or_below_depth(topology, HWLOC_OBJ_CORE);
  int cores = 0;
  for (hwloc_obj_t core = nullptr;
       (core = hwloc_get_next_obj_covering_cpuset_by_depth(topology, cpus, depth, core));) {
    ++cores;
  }
  return cores;
}

}  // namespace

hwloc_topology* Machine::topology() const {
  if (topology_) return topology_.get();
  hwloc_topology_t made = nullptr;
  if (hwloc_topology_init(&made) != 0) throw system_failure("starting hwloc");
  std::shared_ptr<hwloc_topology> owner(made, hwloc_topology_destroy);
  // GPU, display and OpenCL devices are left out: finding them starts their drivers.
  hwloc_topology_set_type_filter(made, HWLOC_OBJ_PCI_DEVICE, HWLOC_TYPE_FILTER_KEEP_ALL);
  hwloc_topology_set_type_filter(made, HWLOC_OBJ_BRIDGE, HWLOC_TYPE_FILTER_KEEP_ALL);
  // Linux lists PCI devices itself. The plugin would only add their names, and it leaks.
  hwloc_topology_set_components(made, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "pci");
  const bool described =
      xml_.empty() ||
      hwloc_topology_set_xmlbuffer(made, xml_.c_str(), static_cast<int>(xml_.size() + 1)) == 0;
  if (!described || hwloc_topology_load(made) != 0) {
    throw system_failure("reading the machine's topology with hwloc");
  }
  topology_ = std::move(owner);
  return made;
}

int Machine::distance(std::optional<PciAddress> device, std::optional<PciAddress> gpu) const {
  if (!device || !gpu) return INT_MAX;
  return levels_up(find(topology(), gpu), find(topology(), device));
}

std::size_t Machine::nearest(std::span<const std::optional<PciAddress>> devices,
                             std::optional<PciAddress> gpu, int slot) const {
  if (devices.size() == 1) return 0;
  std::vector<std::size_t> best;
  int least = INT_MAX;
  for (std::size_t index = 0; index < devices.size(); ++index) {
    const int levels = distance(devices[index], gpu);
    if (levels < least) best.clear();
    if (levels <= least) best.push_back(index);
    least = std::min(least, levels);
  }
  return best[static_cast<std::size_t>(slot) % best.size()];
}

std::string Machine::cpus_of(std::optional<PciAddress> device) const {
  hwloc_obj* const found = find(topology(), device);
  if (found == nullptr) return {};
  return list_cpus(hwloc_get_non_io_ancestor_obj(topology(), found)->cpuset);
}

std::string Machine::cpus_near(std::optional<PciAddress> device, const std::string& bound) const {
  hwloc_obj* const found = find(topology(), device);
  const hwloc_const_bitmap_t near = found == nullptr
                                        ? hwloc_topology_get_allowed_cpuset(topology())
                                        : hwloc_get_non_io_ancestor_obj(topology(), found)->cpuset;
  const CpuSet own = parse_cpus(bound);
  const CpuSet both = parse_cpus(bound);
  hwloc_bitmap_and(both.get(), own.get(), near);
  if (count_cores(topology(), both.get()) > 1) return list_cpus(both.get());
  if (count_cores(topology(), own.get()) > 1) return bound;
  hwloc_bitmap_andnot(both.get(), near, own.get());
  return hwloc_bitmap_iszero(both.get()) != 0 ? bound : list_cpus(both.get());
}

std::string Machine::cpus_of_thread() const {
  const CpuSet cpus = parse_cpus("");
  hwloc_get_cpubind(topology(), cpus.get(), HWLOC_CPUBIND_THREAD);
  return list_cpus(cpus.get());
}

int Machine::cores_for_each(int processes, std::optional<PciAddress> device) const {
  const int all = count_cores(topology(), hwloc_topology_get_allowed_cpuset(topology()));
  const int near = count_cores(topology(), parse_cpus(cpus_near(device, cpus_of_thread())).get());
  return std::min(all / processes, near);
}

std::string Machine::bind_thread_near(std::optional<PciAddress> device) const {
  hwloc_set_cpubind(topology(), parse_cpus(cpus_near(device, cpus_of_thread())).get(),
                    HWLOC_CPUBIND_THREAD);
  return cpus_of_thread();
}

}  // namespace warpshmem
