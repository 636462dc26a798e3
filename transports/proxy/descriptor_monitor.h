// Finds descriptors for the connections of a provider over TCP, which makes one for each peer at
// first use. If it cannot accept one, it tries again for ever and tells nobody.
#pragma once

#include "runtime/base/deadline.h"
#include "runtime/base/wire.h"

namespace warpshmem::proxy {

class DescriptorMonitor {
 public:
  /// `address` is the socket address at which the provider listens.
  explicit DescriptorMonitor(ByteView address);

  /// The provider has found no descriptor with which to connect to a peer.
  void note_failed_connect() { wants_to_connect_ = true; }

  /// Call it often. It raises the soft limit for a waiting connection, and throws if that fails.
  void look();

 private:
  [[nodiscard]] bool has_caller() const;

  int listener_;  ///< the provider's own, or -1
  bool wants_to_connect_ = false;
  Deadline next_look_ = Deadline::after(Seconds(0));
  Deadline shortage_ = Deadline::never();
};

}  // namespace warpshmem::proxy
