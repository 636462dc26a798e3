// From finished WQEs to CQEs.
#include <endian.h>
#include <infiniband/mlx5dv.h>

#include <algorithm>
#include <cstring>

#include "engine.h"

namespace warpshmem::nic_model {
namespace {

constexpr std::uint32_t kCounterMask = 0xff'ffff;

/// The oldest `count` WQEs of a QP, whose CQEs give back the WQEBBs up to `freed`.
struct Batch {
  Qp* qp;
  std::size_t count;
  std::uint64_t freed;
};

bool has_cqe(const PendingWqe& pending) { return pending.wqe.signalled || pending.syndrome != 0; }

/// An error puts the QP in the error state, which flushes all later WQEs.
Batch due_wqes(Qp& qp, Clock::time_point now) {
  Batch batch{&qp, 0, qp.freed};
  for (PendingWqe& pending : qp.pending) {
    if (pending.muted) break;
    if (qp.state() == QpState::error) {
      pending.syndrome = MLX5_CQE_SYNDROME_WR_FLUSH_ERR;
    } else if (!pending.finished || now < pending.complete_after) {
      break;
    } else if (pending.syndrome != 0) {
      qp.card->state = QpState::error;
    }
    ++batch.count;
    if (has_cqe(pending)) batch.freed = pending.index + pending.wqe.wqebbs;
  }
  return batch;
}

void check_unchanged(const Batch& batch) {
  const Qp& qp = *batch.qp;
  for (std::uint64_t index = qp.freed; index != batch.freed; ++index) {
    const std::byte* before = &qp.ring_as_fetched[index % qp.entries * kWqebbBytes];
    const std::byte* now = &qp.ring_now[index % qp.entries * kWqebbBytes];
    if (std::memcmp(before, now, kWqebbBytes) == 0) continue;
    broken("wqe-changed", "QP %#x, byte %td of WQEBB %lu changed before its completion", qp.id,
           std::mismatch(before, before + kWqebbBytes, now).first - before, index);
  }
}

void check_room(Model& model, Cq& cq) {
  const auto is_full = [&] { return ((cq.produced - cq.consumed) & kCounterMask) >= cq.entries; };
  if (cq.ignores_overrun || !is_full()) return;
  std::uint32_t record = 0;
  model.dma.read(&record, cq.record, sizeof record);
  model.dma.finish();
  cq.consumed = be32toh(record);
  if (is_full()) {
    broken("cq-overrun", "CQ %#x of %u entries gets entry %u, and its consumer is at %u", cq.id,
           cq.entries, cq.produced, cq.consumed);
  }
}

void write_cqe(Model& model, const Qp& qp, const PendingWqe& pending) {
  const Cq& cq = *qp.cq;
  mlx5_cqe64 cqe = {};
  cqe.srqn_uidx = htobe32(qp.user_index);
  cqe.byte_cnt = htobe32(pending.syndrome == 0 ? pending.wqe.operation.bytes : 0);
  cqe.sop_drop_qpn = htobe32(pending.wqe.opcode << 24 | qp.id);
  cqe.wqe_counter = htobe16(pending.index);
  cqe.op_own = (pending.syndrome == 0 ? MLX5_CQE_REQ : MLX5_CQE_REQ_ERR) << 4 |
               (cq.produced / cq.entries & MLX5_CQE_OWNER_MASK);
  auto* bytes = reinterpret_cast<std::uint8_t*>(&cqe);
  bytes[offsetof(mlx5_err_cqe, syndrome)] = pending.syndrome;

  // The word that validates the entry goes last. A requester's CQE has nothing in its first half.
  constexpr std::size_t kFirstUsed = offsetof(mlx5_cqe64, srqn_uidx);
  constexpr std::size_t kLastWord = kCqeBytes - 8;
  const Place entry = cq.ring + (cq.collapsed ? 0 : cq.produced % cq.entries * kCqeBytes);
  model.dma.write(entry + kFirstUsed, bytes + kFirstUsed, kLastWord - kFirstUsed);
  model.dma.write(entry + kLastWord, bytes + kLastWord, 8);
}

void retire(Model& model, const Batch& batch) {
  Qp& qp = *batch.qp;
  model.placement.land_due();
  model.placement.land_stores_of(*qp.context->nic);
  for (std::size_t done = 0; done < batch.count; ++done, qp.pending.pop_front()) {
    const PendingWqe& pending = qp.pending.front();
    qp.executed = pending.index + pending.wqe.wqebbs;
    if (!has_cqe(pending)) continue;
    check_room(model, *qp.cq);
    // In a collapsed CQ nobody can count on seeing a CQE that another follows at once.
    const bool is_cause =
        pending.syndrome != 0 && pending.syndrome != MLX5_CQE_SYNDROME_WR_FLUSH_ERR;
    if (!qp.cq->collapsed || qp.executed == batch.freed || is_cause) write_cqe(model, qp, pending);
    ++qp.cq->produced;
  }
  qp.freed = batch.freed;
}

}  // namespace

bool complete_wqes(Model& model) {
  std::vector<Batch> batches;
  const Clock::time_point now = Clock::now();
  for (const auto& [qpn, qp] : model.qps) {
    const Batch batch = due_wqes(*qp, now);
    if (batch.count == 0) continue;
    batches.push_back(batch);
    read_ring(model, *qp, qp->ring_now, qp->freed, batch.freed);
  }
  model.dma.finish();
  for (const Batch& batch : batches) {
    check_unchanged(batch);
    retire(model, batch);
  }
  model.dma.finish();
  return !batches.empty();
}

}  // namespace warpshmem::nic_model
