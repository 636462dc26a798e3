// Looks after the descriptors of a provider over TCP, which makes a connection for each peer at
// first use. If it cannot accept one, it tries again for ever and tells nobody.
#pragma once

#include "runtime/base/deadline.h"
#include "runtime/base/undo.h"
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

  /// The provider forgets a connection that it has accepted, but whose peer has not yet said who it
  /// is. Call this before the endpoint closes, and drop the result after the fabric has.
  [[nodiscard]] Undo close_leftovers_later() const;

 private:
  [[nodiscard]] bool has_caller() const;

  Bytes address_;
  int listener_ = -1;  ///< the provider's own, or -1
  bool wants_to_connect_ = false;
  Deadline next_look_ = Deadline::after(Seconds(0));
  Deadline shortage_ = Deadline::never();
};

}  // namespace warpshmem::proxy
