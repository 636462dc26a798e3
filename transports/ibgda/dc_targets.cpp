#include "transports/ibgda/dc_targets.h"

#include "runtime/base/token.h"
#include "warpshmem/primitives/device_io.h"

namespace warpshmem::ibgda {
namespace {

ibv_qp* make_target(const Nic& nic, ibv_cq* completions, ibv_srq* receives, std::uint64_t key) {
  ibv_qp_init_attr_ex common = {};  // NOLINT(bugprone-invalid-enum-default-initialization)
  common.qp_type = IBV_QPT_DRIVER;
  common.send_cq = common.recv_cq = completions;
  common.srq = receives;
  common.comp_mask = IBV_QP_INIT_ATTR_PD;
  common.pd = nic.domain();
  mlx5dv_qp_init_attr own = {};  // NOLINT(bugprone-invalid-enum-default-initialization)
  own.comp_mask = MLX5DV_QP_INIT_ATTR_MASK_DC;
  own.dc_init_attr.dc_type = MLX5DV_DCTYPE_DCT;
  own.dc_init_attr.dct_access_key = key;
  return made(verbs().mlx5dv_create_qp(nic.context(), &common, &own), "making a DC target");
}

/// Only this gives it its number. With the right to atomics it gets the NIC's masked ones too.
void open_target(const Nic& nic, ibv_qp* target) {
  constexpr std::uint8_t kNotReadyPause = 12;
  ibv_qp_attr attributes = {};  // NOLINT(bugprone-invalid-enum-default-initialization)
  attributes.qp_state = IBV_QPS_INIT;
  attributes.path_mtu = static_cast<ibv_mtu>(nic.address().mtu);
  attributes.qp_access_flags =
      IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
  attributes.ah_attr = nic.route();
  attributes.pkey_index = static_cast<std::uint16_t>(nic.settings().partition_index);
  attributes.min_rnr_timer = kNotReadyPause;
  attributes.port_num = attributes.ah_attr.port_num;
  const auto modify = [&](int fields) {
    succeed(verbs().ibv_modify_qp(target, &attributes, IBV_QP_STATE | fields),
            "opening a DC target");
  };
  modify(IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
  attributes.qp_state = IBV_QPS_RTR;
  modify(IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_MIN_RNR_TIMER);
}

}  // namespace

DcTargets::DcTargets(const Nic& nic, std::size_t count) : nic_(&nic), access_key_(random_word()) {
  if (!nic.dc().defect.empty()) {
    throw Error(Status::not_supported, nic.port().name(), ": ", nic.dc().defect);
  }
  completions_.reset(made(verbs().ibv_create_cq(nic.context(), 1, nullptr, nullptr, 0),
                          "making the DC targets' completion queue"));
  ibv_srq_init_attr smallest = {nullptr, {1, 1, 0}};
  receives_.reset(made(verbs().ibv_create_srq(nic.domain(), &smallest),
                       "making the DC targets' receive queue"));
  while (targets_.size() < count) {
    targets_.emplace_back(make_target(nic, completions_.get(), receives_.get(), access_key_));
    open_target(nic, targets_.back().get());
  }
}

Bytes DcTargets::connect_info() const {
  WireWriter writer;
  writer.put(nic_->dc().log_responses).put(access_key_);
  for (const auto& target : targets_) writer.put(target->qp_num);
  return writer.take();
}

std::vector<mlx5_wqe_av> DcTargets::address_vectors(const Path& path, ByteView peer_info) const {
  WireReader reader(peer_info);
  if (path.remote.mtu != nic_->address().mtu) {
    throw Error(Status::not_supported, "DC needs all ports to have the same MTU");
  }
  if (reader.get<std::uint8_t>() < nic_->dc().log_requests) {
    throw Error(Status::not_supported, "its DC targets serve fewer reads at once than we send");
  }
  mlx5_wqe_av common = path.address_vector;
  common.key.dc_key = big_endian(reader.get<std::uint64_t>());
  std::vector<mlx5_wqe_av> vectors;
  while (!reader.done()) {
    vectors.push_back(common);
    vectors.back().dqp_dct |= big_endian(reader.get<std::uint32_t>() | MLX5_EXTENDED_UD_AV);
  }
  return vectors;
}

}  // namespace warpshmem::ibgda
