// From doorbells to decoded WQEs.
#include <endian.h>
#include <infiniband/mlx5dv.h>

#include <algorithm>
#include <cstring>

#include "chance.h"
#include "engine.h"
#include "settings.h"

namespace warpshmem::nic_model {
namespace {

/// The registers that libmlx5 hands out in a page, of any type.
constexpr std::size_t kRegisters[] = {0x800, 0x900, 0xa00, 0xb00};
/// Further than this ahead of the record, a doorbell's 16-bit index is taken to be an old one.
constexpr std::uint32_t kFarthestAhead = 0x4000;

struct Doorbell {
  const Qp* qp;
  std::uint16_t index;
};

void read_record(Model& model, Qp& qp) {
  model.dma.read(&qp.record_seen, qp.record + MLX5_SND_DBR * sizeof(std::uint32_t), 4);
}

std::uint16_t wqebbs_unfetched(const Qp& qp) { return be32toh(qp.record_seen) - qp.fetched; }

bool take_doorbells(Model& model, const Uar& uar, std::vector<Doorbell>& doorbells) {
  bool rung = false;
  for (const std::size_t offset : kRegisters) {
    const std::atomic_ref word(*reinterpret_cast<std::uint64_t*>(uar.page + offset));
    if (word.load(std::memory_order_relaxed) == 0) continue;
    const std::uint64_t value = be64toh(word.exchange(0));
    const std::uint32_t qpn = value >> 8 & 0xff'ffff;
    const Qp* qp = model.find_qp(qpn);
    rung = true;
    ++model.counts.doorbells;
    if (qp != nullptr && qp->uar == &uar) {
      doorbells.push_back({qp, static_cast<std::uint16_t>(value >> 40)});
    } else if (qpn / kQpsPerStation != model.fabric.station.number() || qp != nullptr ||
               !model.fabric.station.card(qpn).exists) {
      // What is left is a doorbell that its QP's destruction overtook.
      broken("doorbell", "%#018lx in UAR %#x names no QP of that UAR", value, uar.id);
    }
  }
  return rung;
}

void check_doorbell(const Doorbell& doorbell) {
  const std::uint32_t record = be32toh(doorbell.qp->record_seen);
  const std::uint16_t ahead = doorbell.index - record;
  if (ahead != 0 && ahead <= kFarthestAhead) {
    broken("doorbell", "QP %#x was rung for index %u while its record held %u", doorbell.qp->id,
           doorbell.index, record);
  }
}

void check_record(const Qp& qp) {
  const std::uint32_t record = be32toh(qp.record_seen);
  const std::uint16_t wqebbs = wqebbs_unfetched(qp);
  if (record > 0xffff) broken("doorbell", "QP %#x has %#x in its 16-bit record", qp.id, record);
  if (wqebbs > 0x8000) {
    broken("doorbell", "the record of QP %#x went back from %lu to %u", qp.id, qp.fetched % 0x10000,
           record);
  }
  if (qp.fetched + wqebbs - qp.freed > qp.entries) {
    broken("ring-overrun", "QP %#x has %lu WQEBBs outstanding in a ring of %u", qp.id,
           qp.fetched + wqebbs - qp.freed, qp.entries);
  }
  if (wqebbs != 0 && qp.state() < QpState::rts) {
    broken("state", "QP %#x has WQEs before it is ready to send", qp.id);
  }
}

void plan_faults(Model& model, PendingWqe& pending) {
  const Settings& all = settings();
  const std::uint64_t position = ++model.counts.wqes;
  if (const Clock::duration delay = hostile_delay(all.delay_us); delay.count() != 0) {
    pending.start_after = Clock::now() + delay;
  }
  pending.completion_delay = hostile_delay(all.delay_us);
  pending.muted = all.mute_at != 0 && position >= all.mute_at;
  pending.dropped = position == all.drop_at && pending.wqe.operation.action == Action::write;
  if (position == all.error_at) pending.syndrome = all.error_syndrome;
}

void decode_fetched(Model& model, Qp& qp) {
  const std::size_t ring_bytes = qp.entries * kWqebbBytes;
  std::byte* const ring = qp.ring_as_fetched.data();
  // A WQE that wraps is contiguous once the ring's start is repeated after its end.
  std::memcpy(ring + ring_bytes, ring, std::min(ring_bytes, kMostWqeBytes));
  for (const std::uint64_t end = qp.fetched + wqebbs_unfetched(qp); qp.fetched != end;) {
    const std::byte* bytes = ring + qp.fetched % qp.entries * kWqebbBytes;
    const Wqe wqe =
        decode_wqe(bytes, qp.id, qp.is(QpKind::dc_initiator), qp.fetched, end - qp.fetched);
    qp.pending.push_back({.wqe = wqe, .index = qp.fetched, .serial = qp.next_serial++});
    PendingWqe& pending = qp.pending.back();
    qp.fetched += wqe.wqebbs;
    plan_faults(model, pending);
    if (settings().trace >= 2) {
      note("wqe", "%lu, QP %#x, index %lu, opcode %#x, %u bytes at %#lx%s%s", model.counts.wqes,
           qp.id, pending.index, wqe.opcode, wqe.operation.bytes, wqe.operation.address,
           wqe.signalled ? ", signalled" : "", wqe.fenced ? ", fenced" : "");
    }
  }
}

}  // namespace

void read_ring(Model& model, const Qp& qp, std::vector<std::byte>& copy, std::uint64_t first,
               std::uint64_t end) {
  while (first != end) {
    const std::uint64_t slot = first % qp.entries;
    const std::uint64_t wqebbs = std::min(end - first, qp.entries - slot);
    model.dma.read(&copy[slot * kWqebbBytes], qp.ring + slot * kWqebbBytes, wqebbs * kWqebbBytes);
    first += wqebbs;
  }
}

bool fetch_wqes(Model& model) {
  std::vector<Doorbell> doorbells;
  std::vector<Qp*> rung;
  for (const Uar* uar : model.uars) {
    // A register keeps only its last doorbell, so any QP of the page may have been rung.
    if (take_doorbells(model, *uar, doorbells)) {
      rung.insert(rung.end(), uar->qps.begin(), uar->qps.end());
    }
  }
  if (rung.empty()) return false;
  for (Qp* qp : rung) read_record(model, *qp);
  model.dma.finish();
  for (const Qp* qp : rung) check_record(*qp);
  for (const Doorbell& doorbell : doorbells) check_doorbell(doorbell);
  std::erase_if(rung, [](const Qp* qp) { return wqebbs_unfetched(*qp) == 0; });
  for (Qp* qp : rung) {
    qp->audits_unrung = 0;
    read_ring(model, *qp, qp->ring_as_fetched, qp->fetched, qp->fetched + wqebbs_unfetched(*qp));
  }
  model.dma.finish();
  for (Qp* qp : rung) decode_fetched(model, *qp);
  return true;
}

void audit_records(Model& model) {
  for (const auto& [qpn, qp] : model.qps) {
    if (!qp->is(QpKind::dc_target)) read_record(model, *qp);
  }
  model.dma.finish();
  for (const auto& [qpn, qp] : model.qps) {
    if (wqebbs_unfetched(*qp) == 0) continue;
    if (qp->audits_unrung++ * kAuditPeriod > std::chrono::milliseconds(settings().timeout_ms)) {
      broken("doorbell", "the record of QP %#x moved to %u, and no doorbell followed in %lu ms",
             qpn, be32toh(qp->record_seen), settings().timeout_ms);
    }
  }
}

}  // namespace warpshmem::nic_model
