// The life of queues, as verbs and DevX share it: creation, and the steps to a connected QP.
#pragma once

#include "model.h"

namespace warpshmem::nic_model {

struct QueueMemory {
  Place ring;
  Place record;
  std::uint32_t entries;
};

Cq& create_cq(Context& context, const QueueMemory& memory, bool collapsed);
Qp& create_qp(Context& context, QpKind kind, const QueueMemory& memory, Pd& pd, Cq& cq, Uar& uar);
Qp& create_dc_target(Context& context, Pd& pd, std::uint64_t access_key);

struct Path {
  std::uint32_t peer_qpn;
  std::uint32_t mtu;
  std::uint32_t receive_psn;
  std::uint32_t log_reads_served;
  std::uint32_t lid;
  bool global;
  std::uint32_t gid_index;
  std::uint32_t hop_limit;
  Gid gid;
};

void move_to_init(Qp& qp, std::uint32_t port, std::uint32_t pkey_index);
/// Of `path`, the two kinds of DC take only the MTU.
void move_to_rtr(Qp& qp, const Path& path);
void move_to_rts(Qp& qp, std::uint32_t send_psn, std::uint32_t log_reads_sent);

/// The NIC that `path` leads to from `qp`. Ends the process if there is none.
const Nic& destination(const Qp& qp, const Path& path);

/// The RoCE NIC that answers to `gid` when `from` sends through its entry `gid_index`, or null.
const Nic* roce_neighbour(const Nic& from, std::uint32_t gid_index, const Gid& gid);

/// Compares the two ends of a connection, before its first packet.
void check_path(Qp& qp);

}  // namespace warpshmem::nic_model
