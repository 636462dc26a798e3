#include "connection.h"

#include <infiniband/mlx5dv.h>

#include <algorithm>
#include <cerrno>

#include "settings.h"

namespace warpshmem::nic_model {
namespace {

bool overlap(Place one, std::uint64_t one_bytes, Place other, std::uint64_t other_bytes) {
  return one.address < other.address + other_bytes && other.address < one.address + one_bytes;
}

void check_queue_memory(const char* kind, const QueueMemory& memory) {
  const std::uint64_t ring_bytes = memory.entries * kWqebbBytes;
  if (memory.ring.address % kWqebbBytes != 0 || memory.record.address % kRecordBytes != 0) {
    broken("command", "a new %s has a misaligned ring or record", kind);
  }
  if (overlap(memory.ring, ring_bytes, memory.record, kRecordBytes)) {
    broken("command", "a new %s has its record inside its ring", kind);
  }
  for (const auto& [handle, object] : model().objects) {
    const auto* other = dynamic_cast<const Queue*>(object.get());
    if (other == nullptr) continue;
    for (const auto& [start, bytes] :
         {std::pair(memory.ring, ring_bytes), std::pair(memory.record, kRecordBytes)}) {
      if (overlap(start, bytes, other->ring, other->entries * kWqebbBytes) ||
          overlap(start, bytes, other->record, kRecordBytes)) {
        broken("command", "a new %s shares memory with %s %#x", kind, other->kind, other->id);
      }
    }
  }
  std::uint64_t record = 0;
  model().dma.read(&record, memory.record, sizeof record);
  model().dma.finish();
  if (record != 0) broken("command", "a new %s has a record that is not zero", kind);
}

template <class Kind>
Kind& add_queue(Context& context, const QueueMemory& memory) {
  check_queue_memory(Kind::kKind, memory);
  Kind& queue = model().add<Kind>(context);
  queue.ring = memory.ring;
  queue.record = memory.record;
  queue.entries = memory.entries;
  return queue;
}

/// Numbers are scattered, as on a NIC that other processes share. One is reused as late as can be,
/// so that old packets and doorbells find no QP.
std::uint32_t free_qpn() {
  constexpr std::uint32_t kOddStride = 1237;
  static std::uint32_t next = 0x23;
  for (std::uint32_t tries = 0; tries < kQpsPerStation; ++tries) {
    const std::uint32_t qpn =
        model().fabric.station.number() * kQpsPerStation + next++ * kOddStride % kQpsPerStation;
    if (model().find_qp(qpn) == nullptr) return qpn;
  }
  throw Refusal{ENOMEM};
}

void expect_state(const Qp& qp, QpState wanted, const char* step) {
  if (qp.state() == wanted) return;
  broken("state", "%s on QP %#x, which is in state %u and not %u", step, qp.id,
         static_cast<unsigned>(qp.state()), static_cast<unsigned>(wanted));
}

/// IPv4, link-local and global IPv6 addresses reach only their own kind.
bool same_family(const Gid& one, const Gid& other) { return one[0] == other[0]; }

void give_number(Qp& qp, std::uint32_t qpn, QpKind kind, Pd& pd) {
  qp.id = qpn;
  qp.pd = &pd;
  qp.use(pd);
  qp.card = &model().fabric.station.card(qpn);
  qp.card->exists = true;
  qp.card->kind = kind;
  qp.card->nic = qp.context->nic->index;
  qp.card->state = QpState::reset;
  model().qps[qpn] = &qp;
  ++model().counts.qps;
  model().fabric.station.wake();
}

}  // namespace

const Nic& destination(const Qp& qp, const Path& path) {
  const Nic& here = *qp.context->nic;
  if (here.requires_grh && !path.global) broken("path", "QP %#x needs a GRH on this port", qp.id);
  if (path.global && here.gid_at(path.gid_index) == nullptr) {
    broken("path", "QP %#x sends from GID entry %u, which is empty", qp.id, path.gid_index);
  }
  if (here.ethernet) {
    if (path.hop_limit == 0) broken("path", "QP %#x has a hop limit of 0", qp.id);
    if (const Nic* there = roce_neighbour(here, path.gid_index, path.gid)) return *there;
    broken("path", "QP %#x names a GID that entry %u cannot reach", qp.id, path.gid_index);
  }
  for (const Nic& there : nics()) {
    if (there.ethernet || there.lid() != path.lid) continue;
    if (path.global && !there.has({path.gid, false})) {
      broken("path", "QP %#x names a GID that is not that of LID %#x", qp.id, path.lid);
    }
    return there;
  }
  broken("path", "QP %#x names LID %#x, which no port has", qp.id, path.lid);
}

Cq& create_cq(Context& context, const QueueMemory& memory, bool collapsed) {
  std::vector<mlx5_cqe64> entries(collapsed ? 1 : memory.entries);
  model().dma.read(entries.data(), memory.ring, entries.size() * kCqeBytes);
  model().dma.finish();
  for (const mlx5_cqe64& entry : entries) {
    if (entry.op_own >> 4 == MLX5_CQE_INVALID) continue;
    broken("command", "entry %td of a new CQ is not marked invalid", &entry - entries.data());
  }
  Cq& cq = add_queue<Cq>(context, memory);
  cq.collapsed = collapsed;
  return cq;
}

Qp& create_qp(Context& context, QpKind kind, const QueueMemory& memory, Pd& pd, Cq& cq, Uar& uar) {
  if (kind != QpKind::rc && !settings().dc) throw Refusal{EOPNOTSUPP};
  const std::uint32_t qpn = free_qpn();
  Qp& qp = add_queue<Qp>(context, memory);
  qp.cq = &cq;
  qp.uar = &uar;
  qp.use(cq);
  qp.use(uar);
  qp.ring_as_fetched.resize(memory.entries * kWqebbBytes + kMostWqeBytes);
  qp.ring_now.resize(memory.entries * kWqebbBytes);
  uar.qps.push_back(&qp);
  give_number(qp, qpn, kind, pd);
  return qp;
}

Qp& create_dc_target(Context& context, Pd& pd, std::uint64_t access_key) {
  if (!settings().dc) throw Refusal{EOPNOTSUPP};
  const std::uint32_t qpn = free_qpn();
  Qp& target = model().add<Qp>(context);
  give_number(target, qpn, QpKind::dc_target, pd);
  target.card->access_key = access_key;
  return target;
}

void move_to_init(Qp& qp, std::uint32_t port, std::uint32_t pkey_index) {
  expect_state(qp, QpState::reset, "RST2INIT");
  if (port != 1) broken("command", "QP %#x is put on port %u of a NIC with one port", qp.id, port);
  if (pkey_index >= kPartitionKeys)
    broken("command", "QP %#x takes the empty P_Key entry %u", qp.id, pkey_index);
  qp.card->pkey_index = pkey_index;
  qp.card->state = QpState::init;
}

void move_to_rtr(Qp& qp, const Path& path) {
  expect_state(qp, QpState::init, "INIT2RTR");
  if (path.mtu < IBV_MTU_256 || path.mtu > settings().mtu) {
    broken("path", "QP %#x has MTU code %u on a port with %u", qp.id, path.mtu, settings().mtu);
  }
  if (!qp.is(QpKind::rc)) {
    qp.card->mtu = path.mtu;
    qp.card->state = QpState::rtr;
    return;
  }
  if (path.log_reads_served > kLogMostReads) {
    broken("command", "QP %#x has log_rra_max %u, over the NIC's", qp.id, path.log_reads_served);
  }
  const Nic& here = *qp.context->nic;
  const Nic& there = destination(qp, path);
  if (!here.active || !there.active) broken("path", "QP %#x uses a port that is down", qp.id);
  qp.link = &model().fabric.link_to(path.peer_qpn);
  QpCard& card = *qp.card;
  card.peer_nic = there.index;
  card.peer_qpn = path.peer_qpn;
  card.mtu = path.mtu;
  card.receive_psn = path.receive_psn;
  card.log_reads_served = path.log_reads_served;
  card.roce_v2 = here.ethernet && here.gid_at(path.gid_index)->roce_v2;
  card.state = QpState::rtr;
}

void move_to_rts(Qp& qp, std::uint32_t send_psn, std::uint32_t log_reads_sent) {
  expect_state(qp, QpState::rtr, "RTR2RTS");
  if (qp.is(QpKind::dc_target)) broken("state", "DC target %#x is made ready to send", qp.id);
  if (log_reads_sent > (qp.is(QpKind::rc) ? kLogMostReads : kLogMostDcReads)) {
    broken("command", "QP %#x has log_sra_max %u, over the NIC's", qp.id, log_reads_sent);
  }
  qp.send_psn = send_psn;
  qp.log_reads_sent = log_reads_sent;
  qp.card->state = QpState::rts;
}

const Nic* roce_neighbour(const Nic& from, std::uint32_t gid_index, const Gid& gid) {
  const GidEntry* source = from.gid_at(gid_index);
  if (source == nullptr || !same_family(source->gid, gid)) return nullptr;
  for (const Nic& there : nics()) {
    if (there.ethernet && there.has({gid, source->roce_v2})) return &there;
  }
  return nullptr;
}

void check_path(Qp& qp) {
  const QpCard& here = *qp.card;
  const QpCard& there = qp.link->peer.card(here.peer_qpn);
  const QpState state = there.state;
  const auto expect = [&](bool agreed, const char* subject) {
    if (!agreed) broken("path", "QPs %#x and %#x disagree on %s", qp.id, here.peer_qpn, subject);
  };
  if (!there.exists) broken("path", "QP %#x sends to %#x, which is no QP", qp.id, here.peer_qpn);
  if (state < QpState::rtr) {
    broken("state", "QP %#x sends to %#x, which is not ready to receive", qp.id, here.peer_qpn);
  }
  qp.path_checked = true;
  if (state > QpState::rts) return;  // it will not answer
  expect(there.peer_qpn == qp.id, "being each other's peer");
  expect(there.nic == here.peer_nic && there.peer_nic == here.nic, "each other's NIC");
  expect(there.roce_v2 == here.roce_v2, "the RoCE version");
  expect(there.mtu == here.mtu, "the MTU");
  expect(there.pkey_index == here.pkey_index, "the partition");
  expect(there.receive_psn == qp.send_psn, "the first PSN");
  expect(there.log_reads_served >= qp.log_reads_sent, "the read depth");
}

}  // namespace warpshmem::nic_model
