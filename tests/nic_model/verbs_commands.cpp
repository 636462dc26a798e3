// The verbs commands: contexts, ports, PDs, address handles, plain CQs, SRQs and QPs.
#include <endian.h>
#include <infiniband/verbs.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/mlx5-abi.h>
#include <sys/eventfd.h>

#include <bit>

#include "call.h"
#include "connection.h"
#include "settings.h"

namespace warpshmem::nic_model {
namespace {

constexpr std::uint32_t kExtended = IB_USER_VERBS_CMD_FLAG_EXTENDED;

void get_context(const Call& call) {
  const auto request = call.input<mlx5_ib_alloc_ucontext_req_v2>(UVERBS_ATTR_UHW_IN);
  if (call.context.refused) throw Refusal{ENOMEM};
  call.context.devx = (request.flags & MLX5_IB_ALLOC_UCTX_DEVX) != 0;
  if (call.context.devx && !settings().devx) throw Refusal{EOPNOTSUPP};
  ib_uverbs_get_context_resp core = {};
  core.async_fd = eventfd(0, EFD_CLOEXEC);
  core.num_comp_vectors = 1;
  mlx5_ib_alloc_ucontext_resp driver = {};
  driver.qp_tab_size = 1 << 18;
  driver.bf_reg_size = 512;
  driver.cache_line_size = 64;
  driver.max_sq_desc_sz = kMostWqeBytes;
  driver.max_rq_desc_sz = 512;
  driver.max_send_wqebb = driver.max_recv_wr = driver.max_srq_recv_wr = 1 << kLogMostRingWqebbs;
  driver.num_ports = driver.cqe_version = driver.num_uars_per_page = 1;
  driver.log_uar_size = 12;
  driver.cmds_supp_uhw = MLX5_USER_CMDS_SUPP_UHW_CREATE_AH;
  driver.response_length = sizeof driver;
  call.output(UVERBS_ATTR_CORE_OUT, core);
  call.output(UVERBS_ATTR_UHW_OUT, driver);
}

/// The extended reply starts with the plain one.
void query_device(const Call& call) {
  if (call.find(UVERBS_ATTR_CORE_OUT) == nullptr) throw Refusal{ENOSPC};  // libibverbs probing
  ib_uverbs_ex_query_device_resp reply = {};
  reply.response_length = offsetof(ib_uverbs_ex_query_device_resp, odp_caps);
  ib_uverbs_query_device_resp& device = reply.base;
  device.node_guid = device.sys_image_guid =
      htobe64(0x0011'22ff'fe33'4450 + call.context.nic->index);
  device.vendor_id = 0x02c9;
  device.vendor_part_id = 0x1021;
  device.max_mr_size = UINT64_MAX;
  device.page_size_cap = ~std::uint64_t{0xfff};
  device.max_qp = kQpsPerStation;
  device.max_qp_wr = 1 << kLogMostRingWqebbs;
  device.max_cqe = (1 << kLogMostCqEntries) - 1;
  device.max_cq = device.max_mr = device.max_pd = device.max_ah = 1 << 20;
  device.max_sge = device.max_sge_rd = device.max_pkeys = device.phys_port_cnt = 1;
  device.max_qp_rd_atom = device.max_qp_init_rd_atom = 1 << kLogMostReads;
  // Linux offers atomics only where their replies are in host order.
  const bool atomics =
      settings().atomics != Atomics::none && settings().atomic_reply != AtomicReply::big;
  device.atomic_cap = atomics ? IBV_ATOMIC_HCA : IBV_ATOMIC_NONE;
  call.output(UVERBS_ATTR_CORE_OUT, reply);
}

void query_port(const Call& call) {
  call.begin("query_port");
  if (call.input<ib_uverbs_query_port>(UVERBS_ATTR_CORE_IN).port_num != 1) throw Refusal{EINVAL};
  const Nic& nic = *call.context.nic;
  ib_uverbs_query_port_resp port = {};
  port.state = nic.active ? IBV_PORT_ACTIVE : IBV_PORT_DOWN;
  port.phys_state = nic.active ? 5 : 3;  // link up, disabled
  port.max_mtu = IBV_MTU_4096;
  port.active_mtu = settings().mtu;
  port.lid = nic.lid();
  port.link_layer = nic.ethernet ? IBV_LINK_LAYER_ETHERNET : IBV_LINK_LAYER_INFINIBAND;
  port.flags = nic.requires_grh ? IBV_QPF_GRH_REQUIRED : 0;
  port.gid_tbl_len = nic.gids.size();
  port.pkey_tbl_len = kPartitionKeys;
  port.max_msg_sz = 1U << kLogMostMessageBytes;
  port.active_width = 2;    // 4 lanes
  port.active_speed = 128;  // NDR
  call.output(UVERBS_ATTR_CORE_OUT, port);
}

void allocate_pd(const Call& call) {
  call.begin("alloc_pd");
  const Pd& pd = model().add<Pd>(call.context);
  call.output(UVERBS_ATTR_CORE_OUT, pd.handle);
  call.output(UVERBS_ATTR_UHW_OUT, mlx5_ib_alloc_pd_resp{pd.id});
}

/// Only RoCE address handles reach the kernel, which finds the neighbour's MAC.
void create_address_handle(const Call& call) {
  call.begin("create_ah");
  const auto command = call.input<ib_uverbs_create_ah>(UVERBS_ATTR_CORE_IN);
  const Nic* there = roce_neighbour(*call.context.nic, command.attr.grh.sgid_index,
                                    std::to_array(command.attr.grh.dgid));
  if (there == nullptr) throw Refusal{ENETUNREACH};
  Pd& pd = model().by_handle<Pd>(call.context, command.pd_handle);
  AddressHandle& handle = model().add<AddressHandle>(call.context);
  handle.use(pd);
  mlx5_ib_create_ah_resp reply = {};
  reply.response_length = sizeof reply;
  const std::uint64_t mac = htobe64(there->mac() << 16);
  std::memcpy(reply.dmac, &mac, sizeof reply.dmac);
  call.output(UVERBS_ATTR_CORE_OUT, handle.handle);
  call.output(UVERBS_ATTR_UHW_OUT, reply);
}

void create_verbs_cq(const Call& call, std::uint32_t capacity) {
  call.begin("create_cq");
  const auto driver = call.input<mlx5_ib_create_cq>(UVERBS_ATTR_UHW_IN);
  if (driver.cqe_size != kCqeBytes) throw Refusal{EOPNOTSUPP};
  const Cq& cq =
      create_cq(call.context, {{driver.buf_addr}, {driver.db_addr}, capacity + 1}, false);
  ib_uverbs_create_cq_resp reply = {};
  reply.cq_handle = cq.handle;
  reply.cqe = capacity;
  call.output(UVERBS_ATTR_CORE_OUT, reply);
  call.output(UVERBS_ATTR_UHW_OUT, mlx5_ib_create_cq_resp{cq.id, 0});
}

void create_verbs_srq(const Call& call) {
  call.begin("create_srq");
  const auto command = call.input<ib_uverbs_create_srq>(UVERBS_ATTR_CORE_IN);
  Pd& pd = model().by_handle<Pd>(call.context, command.pd_handle);
  Srq& srq = model().add<Srq>(call.context);
  srq.use(pd);
  ib_uverbs_create_srq_resp reply = {};
  reply.srq_handle = srq.handle;
  reply.max_wr = command.max_wr;
  reply.max_sge = command.max_sge;
  reply.srqn = srq.id;
  call.output(UVERBS_ATTR_CORE_OUT, reply);
  call.output(UVERBS_ATTR_UHW_OUT, mlx5_ib_create_srq_resp{srq.id, 0});
}

/// As on Linux, its number stays 0 until it is ready to receive.
template <class Command>
void create_verbs_dc_target(const Call& call, const Command& command, std::uint64_t access_key) {
  call.begin("create_dct");
  if (command.is_srq == 0) throw Refusal{EINVAL};
  Srq& srq = model().by_handle<Srq>(call.context, command.srq_handle);
  Cq& cq = model().by_handle<Cq>(call.context, command.recv_cq_handle);
  Qp& target = create_dc_target(call.context,
                                model().by_handle<Pd>(call.context, command.pd_handle), access_key);
  target.use(srq);
  target.use(cq);
  call.output(UVERBS_ATTR_CORE_OUT, target.handle);
}

template <class Command>
void create_verbs_qp(const Call& call) {
  const auto command = call.input<Command>(UVERBS_ATTR_CORE_IN);
  const auto driver = call.input<mlx5_ib_create_qp>(UVERBS_ATTR_UHW_IN);
  const std::uint32_t dc_flags = command.qp_type == IBV_QPT_DRIVER ? driver.flags : 0;
  if ((dc_flags & MLX5_QP_FLAG_TYPE_DCT) != 0)
    return create_verbs_dc_target(call, command, driver.access_key);
  call.begin("create_qp");
  const bool is_rc = command.qp_type == IBV_QPT_RC;
  if ((!is_rc && (dc_flags & MLX5_QP_FLAG_TYPE_DCI) == 0) || driver.sq_wqe_count == 0)
    throw Refusal{EOPNOTSUPP};
  const Place ring{driver.buf_addr + (driver.rq_wqe_count << driver.rq_wqe_shift)};
  Qp& qp = create_qp(call.context, is_rc ? QpKind::rc : QpKind::dc_initiator,
                     {ring, {driver.db_addr}, driver.sq_wqe_count},
                     model().by_handle<Pd>(call.context, command.pd_handle),
                     model().by_handle<Cq>(call.context, command.send_cq_handle),
                     model().by_id<Uar>(call.context, driver.bfreg_index));
  qp.user_index = driver.uidx;
  ib_uverbs_create_qp_resp reply = {};
  reply.qp_handle = qp.handle;
  reply.qpn = qp.id;
  reply.max_send_wr = command.max_send_wr;
  reply.max_send_sge = command.max_send_sge;
  reply.max_inline_data = command.max_inline_data;
  call.output(UVERBS_ATTR_CORE_OUT, reply);
}

std::uint32_t log_depth(std::uint8_t depth) { return std::countr_zero(std::bit_ceil(depth + 0U)); }

void modify_verbs_qp(const Call& call) {
  const auto command = call.input<ib_uverbs_modify_qp>(UVERBS_ATTR_CORE_IN);
  Qp& qp = model().by_handle<Qp>(call.context, command.qp_handle);
  if ((command.attr_mask & IBV_QP_STATE) == 0) throw Refusal{EOPNOTSUPP};
  const bool is_target = qp.is(QpKind::dc_target);
  if (is_target) {
    const unsigned needed = command.qp_state == IBV_QPS_INIT
                                ? IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX | IBV_QP_PORT
                                : IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_MIN_RNR_TIMER;
    if (command.attr_mask != (IBV_QP_STATE | needed)) throw Refusal{EINVAL};
  }
  switch (command.qp_state) {
    case IBV_QPS_INIT:
      call.begin("rst2init");
      move_to_init(qp, command.port_num, command.pkey_index);
      break;
    case IBV_QPS_RTR:
      call.begin("init2rtr");
      move_to_rtr(qp, {command.dest_qp_num, command.path_mtu, command.rq_psn,
                       log_depth(command.max_dest_rd_atomic), command.dest.dlid,
                       command.dest.is_global != 0, command.dest.sgid_index, command.dest.hop_limit,
                       std::to_array(command.dest.dgid)});
      break;
    case IBV_QPS_RTS:
      call.begin("rtr2rts");
      move_to_rts(qp, command.sq_psn, log_depth(command.max_rd_atomic));
      break;
    case IBV_QPS_ERR:
      qp.card->state = QpState::error;
      break;
    default:
      throw Refusal{EOPNOTSUPP};
  }
  if ((command.attr_mask & IBV_QP_ACCESS_FLAGS) != 0) {
    const auto has = [&](unsigned right) { return (command.qp_access_flags & right) != 0; };
    qp.rights = {has(IBV_ACCESS_REMOTE_READ), has(IBV_ACCESS_REMOTE_WRITE),
                 has(IBV_ACCESS_REMOTE_ATOMIC), is_target ? 3U : 1U};
  }
  if (is_target && qp.state() == QpState::rtr) {
    mlx5_ib_modify_qp_resp reply = {};
    reply.response_length = sizeof reply;
    reply.dctn = qp.id;
    call.output(UVERBS_ATTR_UHW_OUT, reply);
  }
}

template <class Kind, class Command>
void destroy(const Call& call, __u32 Command::* handle) {
  const auto command = call.input<Command>(UVERBS_ATTR_CORE_IN);
  model().destroy(model().by_handle<Kind>(call.context, command.*handle));
  call.output(UVERBS_ATTR_CORE_OUT, 0);  // no events to wait for
}

}  // namespace

void serve_verbs_command(const Call& call) {
  switch (call.word(UVERBS_ATTR_WRITE_CMD)) {
    case IB_USER_VERBS_CMD_GET_CONTEXT:
      return get_context(call);
    case IB_USER_VERBS_CMD_QUERY_DEVICE:
    case kExtended | IB_USER_VERBS_EX_CMD_QUERY_DEVICE:
      return query_device(call);
    case IB_USER_VERBS_CMD_QUERY_PORT:
      return query_port(call);
    case IB_USER_VERBS_CMD_ALLOC_PD:
      return allocate_pd(call);
    case IB_USER_VERBS_CMD_REG_MR:
      return register_region(call);
    case IB_USER_VERBS_CMD_CREATE_AH:
      return create_address_handle(call);
    case IB_USER_VERBS_CMD_CREATE_CQ:
      return create_verbs_cq(call, call.input<ib_uverbs_create_cq>(UVERBS_ATTR_CORE_IN).cqe);
    case kExtended | IB_USER_VERBS_EX_CMD_CREATE_CQ:
      return create_verbs_cq(call, call.input<ib_uverbs_ex_create_cq>(UVERBS_ATTR_CORE_IN).cqe);
    case IB_USER_VERBS_CMD_CREATE_SRQ:
      return create_verbs_srq(call);
    case IB_USER_VERBS_CMD_CREATE_QP:
      return create_verbs_qp<ib_uverbs_create_qp>(call);
    case kExtended | IB_USER_VERBS_EX_CMD_CREATE_QP:
      return create_verbs_qp<ib_uverbs_ex_create_qp>(call);
    case IB_USER_VERBS_CMD_MODIFY_QP:
    case kExtended | IB_USER_VERBS_EX_CMD_MODIFY_QP:
      return modify_verbs_qp(call);
    case IB_USER_VERBS_CMD_DEALLOC_PD:
      return destroy<Pd>(call, &ib_uverbs_dealloc_pd::pd_handle);
    case IB_USER_VERBS_CMD_DEREG_MR:
      return destroy<Region>(call, &ib_uverbs_dereg_mr::mr_handle);
    case IB_USER_VERBS_CMD_DESTROY_AH:
      return destroy<AddressHandle>(call, &ib_uverbs_destroy_ah::ah_handle);
    case IB_USER_VERBS_CMD_DESTROY_CQ:
      return destroy<Cq>(call, &ib_uverbs_destroy_cq::cq_handle);
    case IB_USER_VERBS_CMD_DESTROY_SRQ:
      return destroy<Srq>(call, &ib_uverbs_destroy_srq::srq_handle);
    case IB_USER_VERBS_CMD_DESTROY_QP:
      return destroy<Qp>(call, &ib_uverbs_destroy_qp::qp_handle);
    default:
      throw Refusal{EOPNOTSUPP};
  }
}

}  // namespace warpshmem::nic_model
