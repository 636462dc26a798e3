#include "dc.h"

#include <endian.h>

#include "connection.h"
#include "settings.h"

namespace warpshmem::nic_model {
namespace {

const Nic& nic_named_in(const Qp& initiator, const mlx5_wqe_av& vector) {
  constexpr std::uint32_t kHasGrh = 1U << 30;
  constexpr unsigned kFirstSourcePort = 0xc000;
  const Nic& here = *initiator.context->nic;
  const std::uint32_t route = be32toh(vector.grh_gid_fl);
  Path path = {};
  path.lid = be16toh(vector.rlid);
  path.global = here.ethernet || (route & kHasGrh) != 0;
  path.gid_index = route >> 20 & 0xff;
  path.hop_limit = vector.hop_limit;
  path.gid = std::to_array(vector.rgid);
  const Nic& there = destination(initiator, path);
  if (settings().trace >= 1) {
    note("field", "stat_rate_sl = %u, tclass = %u", vector.stat_rate_sl, vector.tclass);
  }
  if (!here.ethernet) return there;
  // On Ethernet the place of the LID has the UDP source port.
  std::uint64_t mac = 0;
  for (const std::uint8_t byte : vector.rmac) mac = mac << 8 | byte;
  if (mac != there.mac() || path.lid < kFirstSourcePort || (route & kHasGrh) != 0) {
    broken("path", "QP %#x has a WQE with a wrong MAC, source port or GRH bit", initiator.id);
  }
  return there;
}

}  // namespace

void find_dc_target(const Qp& initiator, PendingWqe& pending) {
  const mlx5_wqe_av& vector = pending.wqe.target;
  const Nic& nic = nic_named_in(initiator, vector);
  const std::uint32_t number = pending.responder = be32toh(vector.dqp_dct) & ~MLX5_EXTENDED_UD_AV;
  pending.link = &model().fabric.link_to(number);
  const QpCard& there = pending.link->peer.card(number);
  const QpState state = there.state;
  if (!there.exists || there.kind != QpKind::dc_target) {
    broken("path", "QP %#x sends to %#x, which is no DC target", initiator.id, number);
  }
  if (state < QpState::rtr) {
    broken("state", "QP %#x sends to %#x, which is not ready to receive", initiator.id, number);
  }
  const auto expect = [&](bool agreed, const char* subject) {
    if (!agreed)
      broken("path", "QP %#x and DC target %#x disagree on %s", initiator.id, number, subject);
  };
  expect(there.nic == nic.index, "its NIC");
  expect(there.access_key == be64toh(vector.key.dc_key), "the access key");
  expect(there.mtu == initiator.card->mtu, "the MTU");
  expect(there.pkey_index == initiator.card->pkey_index, "the partition");
}

}  // namespace warpshmem::nic_model
