// Which devices and cores of this machine are near each other, through hwloc.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "runtime/topology/pci_address.h"

struct hwloc_topology;

namespace warpshmem {

class Machine {
 public:
  /// This machine, or the one that `xml` describes in hwloc's format. It is read on first use.
  explicit Machine(std::string xml = {}) : xml_(std::move(xml)) {}

  /// Grows with the way from `gpu` to `device`, and is greatest if either is unknown.
  [[nodiscard]] int distance(std::optional<PciAddress> device, std::optional<PciAddress> gpu) const;

  /// The index of the device with the shortest way to `gpu`. Among equals, `slot` picks.
  [[nodiscard]] std::size_t nearest(std::span<const std::optional<PciAddress>> devices,
                                    std::optional<PciAddress> gpu, int slot) const;

  /// The CPUs of the part of the machine that holds `device`, as in "0-3,8"; "" if it is unknown.
  [[nodiscard]] std::string cpus_of(std::optional<PciAddress> device) const;

  /// The CPUs for a polling thread that serves `device`, in a process that is bound to `bound`.
  /// Both lists are as in "0-3,8". Launchers often bind a process to one core, which a second
  /// polling thread would halve, so then the thread may leave it.
  [[nodiscard]] std::string cpus_near(std::optional<PciAddress> device,
                                      const std::string& bound) const;

  /// How many cores each of `processes` has, if they share the machine equally. Those of this one
  /// are no more than a polling thread near `device` may use.
  [[nodiscard]] int cores_for_each(int processes, std::optional<PciAddress> device) const;

  /// Binds the calling thread to those CPUs if it can, and gives the ones that it then has.
  std::string bind_thread_near(std::optional<PciAddress> device) const;

 private:
  [[nodiscard]] hwloc_topology* topology() const;
  [[nodiscard]] std::string cpus_of_thread() const;

  std::string xml_;
  mutable std::shared_ptr<hwloc_topology> topology_;
};

}  // namespace warpshmem
