#include "verbs_pair.h"

#include <endian.h>
#include <sched.h>

#include <cerrno>
#include <chrono>
#include <cstring>
#include <stdexcept>
#include <string>

namespace warpshmem::testing {
namespace {

constexpr unsigned kAllRights = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ |
                                IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;

void check(int error, const char* call) {
  if (error != 0) throw std::runtime_error(std::string(call) + ": " + std::strerror(error));
}

template <class Object>
Object* made(Object* object, const char* call) {
  if (object == nullptr) check(errno != 0 ? errno : ENODEV, call);
  return object;
}

void move_to(ibv_qp* qp, ibv_qp_attr attributes, ibv_qp_state state, int mask) {
  attributes.qp_state = state;
  check(ibv_modify_qp(qp, &attributes, IBV_QP_STATE | mask), "ibv_modify_qp");
}

constexpr int kSendFields =
    IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;

}  // namespace

ibv_context* open_nic(int nic) {
  ibv_device** devices = made(ibv_get_device_list(nullptr), "ibv_get_device_list");
  ibv_context* context = nullptr;
  int error = ENODEV;
  for (ibv_device** device = devices; *device != nullptr; ++device) {
    if (ibv_get_device_name(*device) != "mlx5_" + std::to_string(nic)) continue;
    mlx5dv_context_attr attributes = {MLX5DV_CONTEXT_FLAGS_DEVX, 0};
    context = mlx5dv_open_device(*device, &attributes);
    error = errno;
  }
  ibv_free_device_list(devices);
  errno = error;
  return made(context, "mlx5dv_open_device");
}

VerbsPair::VerbsPair(int nic, std::uint32_t depth, int gid_index, bool is_dc)
    : memory_(kMemoryBytes),
      context_(open_nic(nic)),
      pd_(made(ibv_alloc_pd(context_), "ibv_alloc_pd")),
      region_(made(ibv_reg_mr(pd_, memory_.data(), memory_.size(), kAllRights), "ibv_reg_mr")),
      cq_(made(ibv_create_cq(context_, depth, nullptr, nullptr, 0), "ibv_create_cq")) {
  is_dc ? make_dc(depth, gid_index) : make_rc(depth, gid_index);
  mlx5dv_obj object = {};
  object.qp = {qps_[0], &ring_};
  check(mlx5dv_init_obj(&object, MLX5DV_OBJ_QP), "mlx5dv_init_obj");
}

VerbsPair::~VerbsPair() {
  for (ibv_qp* qp : qps_) ibv_destroy_qp(qp);
  if (route_ != nullptr) ibv_destroy_ah(route_);
  if (srq_ != nullptr) ibv_destroy_srq(srq_);
  ibv_destroy_cq(cq_);
  ibv_dereg_mr(region_);
  ibv_dealloc_pd(pd_);
  ibv_close_device(context_);
}

ibv_qp_attr VerbsPair::attributes_for(int gid_index) const {
  ibv_port_attr port = {};  // NOLINT(bugprone-invalid-enum-default-initialization)
  check(ibv_query_port(context_, 1, &port), "ibv_query_port");
  ibv_qp_attr attributes = {};  // NOLINT(bugprone-invalid-enum-default-initialization)
  attributes.port_num = attributes.ah_attr.port_num = 1;
  attributes.qp_access_flags = kAllRights;
  attributes.path_mtu = port.active_mtu;
  attributes.max_rd_atomic = attributes.max_dest_rd_atomic = 16;
  attributes.ah_attr.sl = kServiceLevel;
  attributes.min_rnr_timer = 12;
  attributes.timeout = 20;
  attributes.retry_cnt = attributes.rnr_retry = 7;
  attributes.ah_attr.dlid = port.lid;
  if ((port.flags & IBV_QPF_GRH_REQUIRED) != 0) {
    ibv_global_route& route = attributes.ah_attr.grh;
    attributes.ah_attr.is_global = 1;
    route.sgid_index = port.link_layer == IBV_LINK_LAYER_ETHERNET ? gid_index : 0;
    route.hop_limit = 255;
    route.traffic_class = kTrafficClass;
    if (ibv_query_gid(context_, 1, route.sgid_index, &route.dgid) != 0)
      check(EINVAL, "ibv_query_gid");
  }
  return attributes;
}

void VerbsPair::make_rc(std::uint32_t depth, int gid_index) {
  for (ibv_qp*& qp : qps_) {
    ibv_qp_init_attr attributes = {};  // NOLINT(bugprone-invalid-enum-default-initialization)
    attributes.send_cq = attributes.recv_cq = cq_;
    attributes.qp_type = IBV_QPT_RC;
    attributes.cap = {depth, 0, 1, 0, kMostInlineBytes};
    qp = made(ibv_create_qp(pd_, &attributes), "ibv_create_qp");
  }
  ibv_qp_attr attributes = attributes_for(gid_index);
  for (const int end : {0, 1}) {
    attributes.dest_qp_num = qps_[1 - end]->qp_num;
    move_to(qps_[end], attributes, IBV_QPS_INIT,
            IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
    move_to(qps_[end], attributes, IBV_QPS_RTR,
            IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    move_to(qps_[end], attributes, IBV_QPS_RTS, kSendFields);
  }
}

void VerbsPair::make_dc(std::uint32_t depth, int gid_index) {
  ibv_srq_init_attr smallest = {nullptr, {1, 1, 0}};
  srq_ = made(ibv_create_srq(pd_, &smallest), "ibv_create_srq");
  ibv_qp_init_attr_ex target = {};  // NOLINT(bugprone-invalid-enum-default-initialization)
  target.qp_type = IBV_QPT_DRIVER;
  target.send_cq = target.recv_cq = cq_;
  target.comp_mask = IBV_QP_INIT_ATTR_PD;
  target.pd = pd_;
  ibv_qp_init_attr_ex initiator = target;
  target.srq = srq_;
  initiator.cap = {depth, 0, 1, 0, kMostInlineBytes};
  initiator.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
  initiator.send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_READ |
                             IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP |
                             IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD;
  mlx5dv_qp_init_attr type = {};  // NOLINT(bugprone-invalid-enum-default-initialization)
  type.comp_mask = MLX5DV_QP_INIT_ATTR_MASK_DC;
  type.dc_init_attr.dc_type = MLX5DV_DCTYPE_DCI;
  qps_[0] = made(mlx5dv_create_qp(context_, &initiator, &type), "mlx5dv_create_qp");
  type.dc_init_attr.dc_type = MLX5DV_DCTYPE_DCT;
  type.dc_init_attr.dct_access_key = kDcKey;
  qps_[1] = made(mlx5dv_create_qp(context_, &target, &type), "mlx5dv_create_qp");

  ibv_qp_attr attributes = attributes_for(gid_index);
  attributes.max_rd_atomic = 8;
  move_to(qps_[0], attributes, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT);
  move_to(qps_[0], attributes, IBV_QPS_RTR, IBV_QP_PATH_MTU);
  move_to(qps_[0], attributes, IBV_QPS_RTS, kSendFields);
  move_to(qps_[1], attributes, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
  move_to(qps_[1], attributes, IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_MIN_RNR_TIMER);
  route_ = made(ibv_create_ah(pd_, &attributes.ah_attr), "ibv_create_ah");
}

std::uint32_t VerbsPair::next_index() const { return be32toh(ring_.dbrec[MLX5_SND_DBR]); }

void VerbsPair::post_rc(const VerbsRequest& request) {
  ibv_sge data = {reinterpret_cast<std::uintptr_t>(request.local), request.bytes, lkey()};
  const auto remote = reinterpret_cast<std::uintptr_t>(request.remote);
  ibv_send_wr work = {};
  work.wr_id = request.id;
  work.sg_list = &data;
  work.num_sge = request.bytes == 0 ? 0 : 1;
  work.opcode = request.opcode;
  work.send_flags = request.flags;
  if (work.opcode == IBV_WR_ATOMIC_CMP_AND_SWP || work.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
    work.wr.atomic = {remote, request.compare_or_add, request.swap, rkey()};
  } else {
    work.wr.rdma = {remote, rkey()};
  }
  ibv_send_wr* refused = nullptr;
  check(ibv_post_send(qps_[0], &work, &refused), "ibv_post_send");
}

void VerbsPair::post_dc(const VerbsRequest& request) {
  ibv_qp_ex* const qp = ibv_qp_to_qp_ex(qps_[0]);
  const auto remote = reinterpret_cast<std::uintptr_t>(request.remote);
  ibv_wr_start(qp);
  qp->wr_id = request.id;
  qp->wr_flags = request.flags;
  if (request.opcode == IBV_WR_ATOMIC_CMP_AND_SWP) {
    ibv_wr_atomic_cmp_swp(qp, rkey(), remote, request.compare_or_add, request.swap);
  } else if (request.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
    ibv_wr_atomic_fetch_add(qp, rkey(), remote, request.compare_or_add);
  } else {
    (request.opcode == IBV_WR_RDMA_READ ? ibv_wr_rdma_read : ibv_wr_rdma_write)(qp, rkey(), remote);
  }
  mlx5dv_wr_set_dc_addr(mlx5dv_qp_ex_from_ibv_qp_ex(qp), route_, target_qpn(), kDcKey);
  if ((request.flags & IBV_SEND_INLINE) != 0) {
    ibv_wr_set_inline_data(qp, const_cast<void*>(request.local), request.bytes);
  } else {
    ibv_wr_set_sge(qp, lkey(), reinterpret_cast<std::uintptr_t>(request.local), request.bytes);
  }
  check(ibv_wr_complete(qp), "ibv_wr_complete");
}

std::vector<std::uint8_t> VerbsPair::post(const VerbsRequest& request) {
  const std::size_t start = std::size_t{next_index()} * MLX5_SEND_WQE_BB;
  route_ != nullptr ? post_dc(request) : post_rc(request);
  const auto byte_at = [&](std::size_t offset) {
    return static_cast<const std::uint8_t*>(
        ring_.sq.buf)[(start + offset) % (ring_wqebbs() * MLX5_SEND_WQE_BB)];
  };
  std::vector<std::uint8_t> wqe(16 * std::size_t{byte_at(7)});
  for (std::size_t offset = 0; offset < wqe.size(); ++offset) wqe[offset] = byte_at(offset);
  return wqe;
}

std::optional<ibv_wc> VerbsPair::poll(double seconds) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::duration<double>(seconds);
  do {
    ibv_wc completion = {};
    const int count = ibv_poll_cq(cq_, 1, &completion);
    if (count < 0) check(EIO, "ibv_poll_cq");
    if (count == 1) return completion;
    sched_yield();
  } while (std::chrono::steady_clock::now() < deadline);
  return std::nullopt;
}

}  // namespace warpshmem::testing
