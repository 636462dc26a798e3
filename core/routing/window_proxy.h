// A proxy for the windows of a job that runs entirely over P2P. Peers map each other's heaps, but
// not every kind of memory that a program has.
//
// It is a network of its own, whose small heap holds its mailbox, or over libfabric the data of the
// tests at its start.
#pragma once

#include "core/routing/network.h"

namespace warpshmem {

class WindowProxy {
 public:
  /// Collective. `job` is the context of the job's own network.
  WindowProxy(OobGroup& world, const TransportContext& job, bool outlives_peers);

  [[nodiscard]] Network& network() { return *network_; }

 private:
  Settings settings_;
  std::optional<HeapMappings> heap_;
  std::unique_ptr<Network> network_;
};

}  // namespace warpshmem
