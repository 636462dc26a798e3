// The target's side of writes, reads and atomics.
#include <endian.h>
#include <infiniband/mlx5dv.h>

#include <cstring>

#include "engine.h"
#include "settings.h"

namespace warpshmem::nic_model {
namespace {

constexpr unsigned kAtomicModeUpTo8Bytes = 3;

std::uint64_t updated(const Operation& operation, std::uint64_t old) {
  const std::uint64_t mask = operation.operand_mask;
  if (operation.action == Action::fetch_add) {
    // A boundary bit takes the carry from below, and is summed without one of its own.
    return ((old & ~mask) + (operation.operand & ~mask)) ^ ((old ^ operation.operand) & mask);
  }
  if (((old ^ operation.expected) & operation.expected_mask) != 0) return old;
  return (old & ~mask) | (operation.operand & mask);
}

void check_rights(const Qp& qp, const Operation& operation) {
  if (!operation.is_atomic()) {
    const bool reads = operation.action == Action::read;
    if (reads ? qp.rights.read : qp.rights.write) return;
    broken("rkey", "QP %#x does not allow remote %s", qp.id, reads ? "reads" : "writes");
  }
  if (!qp.rights.atomic || qp.rights.atomic_mode == 0) {
    broken("atomic", "QP %#x does not allow remote atomics", qp.id);
  }
  if (operation.masked && qp.rights.atomic_mode < kAtomicModeUpTo8Bytes &&
      (qp.rights.atomic_mode == 1 || operation.bytes != 8)) {
    broken("atomic", "QP %#x has atomic_mode %u, too low for a masked atomic of %u bytes", qp.id,
           qp.rights.atomic_mode, operation.bytes);
  }
  const Atomics offered = settings().atomics;
  if (offered == Atomics::none || (offered == Atomics::standard && operation.masked)) {
    broken("atomic", "QP %#x got an atomic that the NIC's capabilities do not offer", qp.id);
  }
}

/// Serves one wire for one pass.
class Responder {
 public:
  Responder(Model& model, Link& link) : model_(model), link_(link) {}

  /// False if there is no room for the reply.
  bool serve(Packet& request) {
    const Operation& operation = request.operation;
    const Qp* qp = model_.find_qp(request.responder);
    const bool answers = qp != nullptr && qp->state() != QpState::error;
    Packet* reply = nullptr;
    if (!answers || operation.fetches() || request.is_last()) {
      reply = link_.replies_out.append(request, answers && operation.fetches() ? request.bytes : 0);
      if (reply == nullptr) return false;
      if (!answers) reply->syndrome = MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR;
    }
    if (!answers) return true;
    check_rights(*qp, operation);
    if (operation.bytes == 0) return true;
    const std::uint32_t access = operation.is_atomic() ? IBV_ACCESS_REMOTE_ATOMIC
                                 : operation.fetches() ? IBV_ACCESS_REMOTE_READ
                                                       : IBV_ACCESS_REMOTE_WRITE;
    const Place target =
        model_.translate("rkey", *qp, operation.rkey, operation.address, operation.bytes, access) +
        request.offset;
    // The sender may have made this request after the completion of a write that straggled.
    model_.placement.land_due();
    if (operation.fetches()) model_.placement.land_before_read(*qp, request.requester);
    if (operation.is_atomic()) {
      apply_atomic(*qp, operation, target, reply->payload());
    } else if (operation.fetches()) {
      model_.dma.read(reply->payload(), target, request.bytes);
    } else {
      const Clock::time_point whole = model_.placement.write(
          *qp, request.requester, operation.rkey, target, {request.payload(), request.bytes});
      if (reply != nullptr) reply->valid_from = whole;
    }
    return true;
  }

 private:
  struct Word {
    std::uint64_t address = 0;
    std::uint32_t bytes = 0;
    std::uint64_t value = 0;
    std::uint64_t writes_landed = 0;  ///< when it was loaded
  };

  /// A load and a store, as over PCIe: atomic against this NIC's other work and nothing else.
  void apply_atomic(const Qp& qp, const Operation& operation, Place target, std::byte* reply) {
    // A run of atomics on one word of a GPU costs one load.
    if (target.gpu == nullptr || last_word_.address != target.address ||
        last_word_.bytes != operation.bytes ||
        last_word_.writes_landed != model_.placement.writes_landed()) {
      last_word_ = {target.address, operation.bytes, 0, model_.placement.writes_landed()};
      model_.dma.read(&last_word_.value, target, operation.bytes);
      if (target.gpu != nullptr) model_.dma.finish();
    }
    std::uint64_t old = last_word_.value;
    last_word_.value = updated(operation, old);
    if (last_word_.value != old) {
      model_.placement.write_back(
          qp, operation.rkey, target,
          std::as_bytes(std::span(&last_word_.value, 1)).first(operation.bytes));
    }
    if (operation.bytes == 4) {
      old = htobe32(old);
    } else if (settings().atomic_reply != AtomicReply::host) {
      old = htobe64(old);
    }
    std::memcpy(reply, &old, operation.bytes);
  }

  Model& model_;
  Link& link_;
  Word last_word_;
};

}  // namespace

bool serve_requests(Model& model) {
  // A sender that keeps its wire full must not starve the others.
  constexpr int kMostPerPass = 1024;
  model.fabric.link_to_callers();
  bool busy = model.placement.land_due();
  for (auto& [number, link] : model.fabric.links) {
    Responder responder(model, link);
    for (int served = 0; served < kMostPerPass; ++served) {
      Packet* request = link.requests_in.front();
      if (request == nullptr || !responder.serve(*request)) break;
      link.requests_in.pop();
      busy = true;
    }
  }
  model.dma.finish();
  for (auto& [number, link] : model.fabric.links) {
    if (link.replies_out.send()) link.peer.wake();
  }
  return busy;
}

}  // namespace warpshmem::nic_model
