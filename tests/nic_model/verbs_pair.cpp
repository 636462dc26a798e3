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

VerbsPair::VerbsPair(int nic, std::uint32_t depth, int gid_index)
    : memory_(kMemoryBytes),
      context_(open_nic(nic)),
      pd_(made(ibv_alloc_pd(context_), "ibv_alloc_pd")),
      region_(made(ibv_reg_mr(pd_, memory_.data(), memory_.size(), kAllRights), "ibv_reg_mr")),
      cq_(made(ibv_create_cq(context_, depth, nullptr, nullptr, 0), "ibv_create_cq")) {
  for (ibv_qp*& qp : qps_) {
    ibv_qp_init_attr attributes = {};  // NOLINT(bugprone-invalid-enum-default-initialization)
    attributes.send_cq = attributes.recv_cq = cq_;
    attributes.qp_type = IBV_QPT_RC;
    attributes.cap.max_send_wr = depth;
    attributes.cap.max_send_sge = 1;
    attributes.cap.max_inline_data = kMostInlineBytes;
    qp = made(ibv_create_qp(pd_, &attributes), "ibv_create_qp");
  }
  connect(qps_[0], qps_[1], gid_index);
  connect(qps_[1], qps_[0], gid_index);
  mlx5dv_obj object = {};
  object.qp = {qps_[0], &ring_};
  check(mlx5dv_init_obj(&object, MLX5DV_OBJ_QP), "mlx5dv_init_obj");
}

VerbsPair::~VerbsPair() {
  for (ibv_qp* qp : qps_) ibv_destroy_qp(qp);
  ibv_destroy_cq(cq_);
  ibv_dereg_mr(region_);
  ibv_dealloc_pd(pd_);
  ibv_close_device(context_);
}

void VerbsPair::connect(ibv_qp* qp, const ibv_qp* peer, int gid_index) {
  ibv_port_attr port = {};  // NOLINT(bugprone-invalid-enum-default-initialization)
  check(ibv_query_port(context_, 1, &port), "ibv_query_port");
  ibv_qp_attr attributes = {};  // NOLINT(bugprone-invalid-enum-default-initialization)
  attributes.port_num = attributes.ah_attr.port_num = 1;
  attributes.qp_access_flags = kAllRights;
  attributes.path_mtu = port.active_mtu;
  attributes.dest_qp_num = peer->qp_num;
  attributes.max_rd_atomic = attributes.max_dest_rd_atomic = 16;
  attributes.min_rnr_timer = 12;
  attributes.timeout = 20;
  attributes.retry_cnt = attributes.rnr_retry = 7;
  attributes.ah_attr.dlid = port.lid;
  if ((port.flags & IBV_QPF_GRH_REQUIRED) != 0) {
    ibv_global_route& route = attributes.ah_attr.grh;
    attributes.ah_attr.is_global = 1;
    route.sgid_index = port.link_layer == IBV_LINK_LAYER_ETHERNET ? gid_index : 0;
    route.hop_limit = 64;
    if (ibv_query_gid(context_, 1, route.sgid_index, &route.dgid) != 0)
      check(EINVAL, "ibv_query_gid");
  }
  const auto move_to = [&](ibv_qp_state state, int mask) {
    attributes.qp_state = state;
    check(ibv_modify_qp(qp, &attributes, IBV_QP_STATE | mask), "ibv_modify_qp");
  };
  move_to(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
  move_to(IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                           IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
  move_to(IBV_QPS_RTS, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                           IBV_QP_MAX_QP_RD_ATOMIC);
}

std::uint32_t VerbsPair::next_index() const { return be32toh(ring_.dbrec[MLX5_SND_DBR]); }

std::vector<std::uint8_t> VerbsPair::post(const VerbsRequest& request) {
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
  const std::size_t start = std::size_t{next_index()} * MLX5_SEND_WQE_BB;
  ibv_send_wr* refused = nullptr;
  check(ibv_post_send(qps_[0], &work, &refused), "ibv_post_send");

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
