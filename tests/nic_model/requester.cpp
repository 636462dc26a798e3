// From decoded work to packets, and from replies to finished work.
#include <infiniband/mlx5dv.h>

#include <algorithm>
#include <cstring>

#include "connection.h"
#include "engine.h"
#include "settings.h"

namespace warpshmem::nic_model {
namespace {

constexpr std::uint8_t kNoAnswer = MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR;

void finish(Work& work, Clock::time_point not_before = {}) {
  work.finished = true;
  work.complete_after = not_before;
  if (work.completion_delay.count() != 0)
    work.complete_after = std::max(not_before, Clock::now() + work.completion_delay);
}

Place local_memory(const Model& model, const Qp& qp, const Wqe& wqe) {
  if (wqe.is_inline || wqe.operation.bytes == 0) return {};
  return model.translate("lkey", qp, wqe.lkey, wqe.local_address, wqe.operation.bytes,
                         wqe.operation.fetches() ? IBV_ACCESS_LOCAL_WRITE : 0);
}

/// False if the wire filled up first. A write's source is read only now.
bool send(Model& model, Qp& qp, Work& work) {
  const Operation& operation = work.wqe.operation;
  const Place local = local_memory(model, qp, work.wqe);
  if (operation.bytes > 1U << qp.log_message_bytes) {
    broken("wqe", "QP %#x, WQE %lu is longer than the QP's log_msg_max", qp.id, work.index);
  }
  if (operation.action < Action::write || work.dropped) {
    finish(work);
    return true;
  }
  if (!qp.path_checked) check_path(qp);
  do {
    const std::uint32_t bytes = std::min(operation.bytes - work.bytes_sent, kMostPacketBytes);
    const Packet header{0,     qp.id,    qp.card->peer_qpn, 0, work.serial, work.bytes_sent,
                        bytes, operation};
    Packet* packet = qp.link->requests_out.append(header, operation.fetches() ? 0 : bytes);
    if (packet == nullptr) return false;
    if (work.wqe.is_inline) {
      const std::size_t start = work.index % qp.entries * kBlockBytes + kInlinePayloadOffset;
      std::memcpy(packet->payload(), &qp.ring_as_fetched[start], bytes);
    } else {
      model.dma.read(packet->payload(), local + work.bytes_sent, packet->payload_bytes);
    }
    work.bytes_sent += bytes;
    model.counts.bytes += bytes;
  } while (work.bytes_sent != operation.bytes);
  if (operation.fetches()) ++qp.fetches_in_flight;
  return true;
}

/// Without a fence, a write may pass a read or an atomic, and an atomic may pass a read.
bool issue(Model& model, Qp& qp, Clock::time_point now) {
  if (qp.work.empty() || qp.state() != QpState::rts) return false;
  bool issued = false;
  bool holds_read = false;
  bool holds_atomic = false;
  const std::uint64_t oldest = qp.work.front().serial;
  for (std::uint64_t serial = qp.first_unissued; serial != qp.next_serial; ++serial) {
    Work& work = qp.work[serial - oldest];
    const Operation& operation = work.wqe.operation;
    const bool holds = holds_read || holds_atomic;
    if (!work.issued) {
      if (work.muted) break;
      if (work.syndrome != 0) {
        work.finished = true;
        break;
      }
      if (work.wqe.fenced && work.bytes_sent == 0 && (holds || qp.fetches_in_flight != 0)) break;
      const bool may_pass = operation.action == Action::read ? !holds
                            : operation.is_atomic()          ? !holds_atomic
                                                             : true;
      if (!may_pass || now < work.start_after) {
        if (!operation.fetches()) break;
        (operation.is_atomic() ? holds_atomic : holds_read) = true;
        continue;
      }
      if (!send(model, qp, work)) break;
      issued = work.issued = true;
    }
    if (!holds) qp.first_unissued = serial + 1;
  }
  return issued;
}

void take_reply(Model& model, Packet& reply) {
  Qp* qp = model.find_qp(reply.requester);
  if (qp == nullptr || qp->state() != QpState::rts || qp->work.empty()) return;
  const std::uint64_t position = reply.serial - qp->work.front().serial;
  if (position >= qp->work.size()) return;
  Work& work = qp->work[position];
  if (reply.syndrome != 0) {
    work.syndrome = reply.syndrome;
    return finish(work);
  }
  if (reply.payload_bytes != 0) {
    model.placement.land_stores_of(*qp->context->nic);
    model.dma.write(local_memory(model, *qp, work.wqe) + reply.offset, reply.payload(),
                    reply.bytes);
  }
  if (!reply.is_last()) return;
  if (reply.operation.fetches()) --qp->fetches_in_flight;
  finish(work, reply.valid_from);
}

}  // namespace

bool issue_work(Model& model) {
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
    if (qp->work.empty() || qp->state() != QpState::rts || qp->link->peer.is_alive()) continue;
    take_replies(model);
    Work& oldest = qp->work.front();
    if (oldest.finished || oldest.muted) continue;
    oldest.syndrome = kNoAnswer;
    oldest.finished = true;
  }
}

}  // namespace warpshmem::nic_model
