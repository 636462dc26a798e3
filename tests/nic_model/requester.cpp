// From decoded WQEs to packets, and from replies to finished WQEs.
#include <infiniband/mlx5dv.h>

#include <algorithm>
#include <cstring>

#include "connection.h"
#include "dc.h"
#include "engine.h"
#include "settings.h"

namespace warpshmem::nic_model {
namespace {

constexpr std::uint8_t kNoAnswer = MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR;

void finish(PendingWqe& pending, Clock::time_point not_before = {}) {
  pending.finished = true;
  pending.complete_after = not_before;
  if (pending.completion_delay.count() != 0)
    pending.complete_after = std::max(not_before, Clock::now() + pending.completion_delay);
}

Place local_memory(const Model& model, const Qp& qp, const Wqe& wqe) {
  if (wqe.is_inline || wqe.operation.bytes == 0) return {};
  return model.translate("lkey", qp, wqe.lkey, wqe.local_address, wqe.operation.bytes,
                         wqe.operation.fetches() ? IBV_ACCESS_LOCAL_WRITE : 0);
}

/// False if the wire filled up first. A write's source is read only now.
bool send(Model& model, Qp& qp, PendingWqe& pending) {
  const Operation& operation = pending.wqe.operation;
  const Place local = local_memory(model, qp, pending.wqe);
  if (operation.bytes > 1U << qp.log_message_bytes) {
    broken("wqe", "QP %#x, WQE %lu is longer than the QP's log_msg_max", qp.id, pending.index);
  }
  if (operation.action < Action::write || pending.dropped) {
    finish(pending);
    return true;
  }
  if (qp.is(QpKind::rc)) {
    if (!qp.path_checked) check_path(qp);
    pending.link = qp.link;
    pending.responder = qp.card->peer_qpn;
  } else if (pending.link == nullptr) {
    find_dc_target(qp, pending);
  }
  do {
    const std::uint32_t bytes = std::min(operation.bytes - pending.bytes_sent, kMostPacketBytes);
    const Packet header{0,     qp.id,    pending.responder, 0, pending.serial, pending.bytes_sent,
                        bytes, operation};
    Packet* packet = pending.link->requests_out.append(header, operation.fetches() ? 0 : bytes);
    if (packet == nullptr) return false;
    if (pending.wqe.is_inline) {
      const std::size_t start =
          pending.index % qp.entries * kWqebbBytes + pending.wqe.inline_offset;
      std::memcpy(packet->payload(), &qp.ring_as_fetched[start], bytes);
    } else {
      model.dma.read(packet->payload(), local + pending.bytes_sent, packet->payload_bytes);
    }
    pending.bytes_sent += bytes;
    model.counts.bytes += bytes;
  } while (pending.bytes_sent != operation.bytes);
  if (operation.fetches()) ++qp.fetches_in_flight;
  return true;
}

/// Without a fence, a write may pass a read or an atomic, and an atomic may pass a read.
bool issue(Model& model, Qp& qp, Clock::time_point now) {
  if (qp.pending.empty() || qp.state() != QpState::rts) return false;
  bool issued = false;
  bool holds_read = false;
  bool holds_atomic = false;
  const std::uint64_t oldest = qp.pending.front().serial;
  for (std::uint64_t serial = qp.first_unissued; serial != qp.next_serial; ++serial) {
    PendingWqe& pending = qp.pending[serial - oldest];
    const Operation& operation = pending.wqe.operation;
    const bool holds = holds_read || holds_atomic;
    if (!pending.issued) {
      if (pending.muted) break;
      if (pending.syndrome != 0) {
        pending.finished = true;
        break;
      }
      if (pending.wqe.fenced && pending.bytes_sent == 0 && (holds || qp.fetches_in_flight != 0))
        break;
      const bool may_pass = operation.action == Action::read ? !holds
                            : operation.is_atomic()          ? !holds_atomic
                                                             : true;
      if (!may_pass || now < pending.start_after) {
        if (!operation.fetches()) break;
        (operation.is_atomic() ? holds_atomic : holds_read) = true;
        continue;
      }
      if (!send(model, qp, pending)) break;
      issued = pending.issued = true;
    }
    if (!holds) qp.first_unissued = serial + 1;
  }
  return issued;
}

void take_reply(Model& model, Packet& reply) {
  Qp* qp = model.find_qp(reply.requester);
  if (qp == nullptr || qp->state() != QpState::rts || qp->pending.empty()) return;
  const std::uint64_t position = reply.serial - qp->pending.front().serial;
  if (position >= qp->pending.size()) return;
  PendingWqe& pending = qp->pending[position];
  if (reply.syndrome != 0) {
    pending.syndrome = reply.syndrome;
    return finish(pending);
  }
  if (reply.payload_bytes != 0) {
    model.placement.land_stores_of(*qp->context->nic);
    model.dma.write(local_memory(model, *qp, pending.wqe) + reply.offset, reply.payload(),
                    reply.bytes);
  }
  if (!reply.is_last()) return;
  if (reply.operation.fetches()) --qp->fetches_in_flight;
  finish(pending, reply.valid_from);
}

}  // namespace

bool issue_wqes(Model& model) {
  bool busy = false;
  const Clock::time_point now = Clock::now();
  for (const auto& [qpn, qp] : model.qps) busy |= issue(model, *qp, now);
  model.dma.finish();
  for (auto& [number, link] : model.fabric.links) {
    if (!link.requests_out.send()) continue;
    link.peer.wake();
    busy = true;
  }
  return busy;
}

bool take_replies(Model& model) {
  bool busy = false;
  for (auto& [number, link] : model.fabric.links) {
    for (Packet* reply = nullptr; (reply = link.replies_in.front()) != nullptr; busy = true) {
      take_reply(model, *reply);
      link.replies_in.pop();
    }
  }
  // A fenced write may send what a read has just brought.
  model.dma.finish();
  return busy;
}

void audit_peers(Model& model) {
  for (const auto& [qpn, qp] : model.qps) {
    if (qp->pending.empty() || qp->state() != QpState::rts) continue;
    PendingWqe& oldest = qp->pending.front();
    if (oldest.link == nullptr || oldest.link->peer.is_alive()) continue;
    take_replies(model);
    if (oldest.finished || oldest.muted) continue;
    oldest.syndrome = kNoAnswer;
    oldest.finished = true;
  }
}

}  // namespace warpshmem::nic_model
