// The DC targets of one NIC. Any initiator that has the key may send to them, so a PE needs a few
// in a job of any size.
#pragma once

#include <vector>

#include "runtime/base/wire.h"
#include "transports/ibgda/nic.h"

namespace warpshmem::ibgda {

class DcTargets {
 public:
  /// Throws if the NIC has no DC. `nic` outlives them.
  DcTargets(const Nic& nic, std::size_t count);

  /// For each peer's address_vectors().
  [[nodiscard]] Bytes connect_info() const;

  /// What a WQE from this NIC holds to name each of a peer's targets. Throws if our initiators,
  /// whose MTU and read depth hold for all peers alike, cannot send there.
  [[nodiscard]] std::vector<mlx5_wqe_av> address_vectors(const Path& path,
                                                         ByteView peer_info) const;

 private:
  const Nic* nic_;
  std::uint64_t access_key_;
  // A target must have these two, though nothing is ever sent to them.
  Owned<ibv_cq, &Verbs::ibv_destroy_cq> completions_;
  Owned<ibv_srq, &Verbs::ibv_destroy_srq> receives_;
  std::vector<Owned<ibv_qp, &Verbs::ibv_destroy_qp>> targets_;
};

}  // namespace warpshmem::ibgda
