// The firmware commands that DevX passes on.
#include <infiniband/verbs.h>
#include <rdma/mlx5_user_ioctl_cmds.h>

#include <bit>

#include "call.h"
#include "command_fields.h"
#include "connection.h"
#include "settings.h"

namespace warpshmem::nic_model {
namespace {

enum Opcode : std::uint16_t {
  kQueryHcaCap = 0x100,
  kCreateCq = 0x400,
  kCreateQp = 0x500,
  kRst2Init = 0x502,
  kInit2Rtr = 0x503,
  kRtr2Rts = 0x504,
  kToError = 0x507,
  kQueryQp = 0x50b,
  kQueryLag = 0x842,
};

constexpr std::size_t kShortCommandBytes = 16;
constexpr std::size_t kLongCommandBytes = 272;
constexpr unsigned kDcInitiator = 5;
constexpr unsigned kMigrated = 3;
constexpr unsigned kNoReceiveQueue = 3;
/// Bits of opt_param_mask.
constexpr unsigned kSetsRead = 2;
constexpr unsigned kSetsAtomic = 4;
constexpr unsigned kSetsWrite = 8;
constexpr unsigned kSetsAllRights = kSetsRead | kSetsAtomic | kSetsWrite;

[[noreturn]] void refuse_opcode(std::uint64_t opcode, const char* function) {
  broken("command", "%s has no opcode %#lx", function, opcode);
}

std::span<std::byte> reply_of(const Call& call, std::uint16_t attribute) {
  const std::span<std::byte> reply = call.output_bytes(attribute);
  if (reply.size() < kShortCommandBytes) broken("command", "a reply has room for under 16 bytes");
  return reply;
}

Place place_in(const Umem& umem, Field field, std::uint64_t offset, std::uint64_t bytes) {
  if (!umem.memory.holds(offset, bytes)) {
    broken("command", "%lu bytes at %s %#lx are outside umem %#x, which has %lu", bytes, field.name,
           offset, umem.id, umem.memory.bytes);
  }
  return umem.memory.start + offset;
}

/// A part of a umem, as three fields of a command name it.
struct UmemPart {
  UmemPart(const Call& call, CommandReader& command, Field valid, Field id, Field offset,
           std::uint64_t bytes) {
    command.take(valid, 1, 1);
    umem = &model().by_id<Umem>(call.context, command.take(id));
    place = place_in(*umem, offset, command.take(offset), bytes);
  }

  Umem* umem;
  Place place;
};

Object& create_devx_cq(const Call& call, CommandReader& command) {
  command.expect("CREATE_CQ", kLongCommandBytes);
  const std::uint32_t entries = 1U << command.take(cqc::log_cq_size, 0, kLogMostCqEntries);
  const UmemPart ring(call, command, cmd::cq_umem_valid, cmd::cq_umem_id, cmd::cq_umem_offset,
                      entries * kCqeBytes);
  const UmemPart record(call, command, cqc::dbr_umem_valid, cqc::dbr_umem_id, cqc::dbr_addr,
                        kRecordBytes);
  if ((ring.umem->memory.access & IBV_ACCESS_LOCAL_WRITE) == 0) {
    broken("command", "CREATE_CQ puts its ring in a umem that the NIC may not write");
  }
  Uar& uar = model().by_id<Uar>(call.context, command.take(cqc::uar_page));
  command.take(cqc::c_eqn, kEqn, kEqn);
  command.take(cqc::cqe_sz, 0, 0);
  command.take(cqc::log_page_size);
  const bool collapsed = command.take(cqc::cc) != 0;
  const bool ignores_overrun = command.take(cqc::oi) != 0;
  command.finish();
  call.begin("create_cq");
  Cq& cq = create_cq(call.context, {ring.place, record.place, entries}, collapsed);
  cq.ignores_overrun = ignores_overrun;
  cq.use(*ring.umem);
  cq.use(*record.umem);
  cq.use(uar);
  return cq;
}

Object& create_devx_qp(const Call& call, CommandReader& command) {
  command.expect("CREATE_QP", kLongCommandBytes);
  const std::uint32_t wqebbs = 1U << command.take(qpc::log_sq_size);
  const UmemPart ring(call, command, cmd::wq_umem_valid, cmd::wq_umem_id, cmd::wq_umem_offset,
                      wqebbs * kWqebbBytes);
  const UmemPart record(call, command, qpc::dbr_umem_valid, qpc::dbr_umem_id, qpc::dbr_addr,
                        kRecordBytes);
  Pd& pd = model().by_id<Pd>(call.context, command.take(qpc::pd));
  Cq& cq = model().by_id<Cq>(call.context, command.take(qpc::cqn_snd));
  Uar& uar = model().by_id<Uar>(call.context, command.take(qpc::uar_page));
  const std::uint32_t receive_cqn = command.take(qpc::cqn_rcv);
  Cq& receive_cq = receive_cqn == 0 ? cq : model().by_id<Cq>(call.context, receive_cqn);
  const std::uint64_t type = command.take(qpc::st);
  if (type != 0 && type != kDcInitiator) broken("command", "CREATE_QP has the st %#lx", type);
  command.take(qpc::rq_type, kNoReceiveQueue, kNoReceiveQueue);
  command.take(qpc::cs_req, 0, 0);
  if (const std::uint64_t state = command.take(qpc::pm_state); state != 0 && state != kMigrated) {
    broken("command", "CREATE_QP has pm_state %lu, which needs a second path", state);
  }
  command.take(qpc::ts_format, settings().real_time_clock ? 1 : 0, 2);
  command.take(qpc::log_page_size);
  const std::uint32_t user_index = command.take(qpc::user_index);
  command.finish();
  call.begin("create_qp");
  Qp& qp = create_qp(call.context, type == 0 ? QpKind::rc : QpKind::dc_initiator,
                     {ring.place, record.place, wqebbs}, pd, cq, uar);
  qp.user_index = user_index;
  qp.use(*ring.umem);
  qp.use(*record.umem);
  qp.use(receive_cq);
  return qp;
}

/// After RST2INIT, a right counts only if the command's mask selects it.
Rights take_rights(CommandReader& command, Rights rights, unsigned always) {
  const std::uint64_t mask = command.take(cmd::opt_param_mask) | always;
  if ((mask & ~kSetsAllRights) != 0) broken("command", "opt_param_mask %#lx is unknown", mask);
  const Rights given{command.take(qpc::rre) != 0, command.take(qpc::rwe) != 0,
                     command.take(qpc::rae) != 0,
                     static_cast<unsigned>(command.take(qpc::atomic_mode, 0, 3))};
  if ((mask & kSetsRead) != 0) rights.read = given.read;
  if ((mask & kSetsWrite) != 0) rights.write = given.write;
  if ((mask & kSetsAtomic) != 0) {
    rights.atomic = given.atomic;
    rights.atomic_mode = given.atomic_mode;
  }
  return rights;
}

void reset_to_init(const Call& call, CommandReader& command, Qp& qp) {
  command.expect("RST2INIT", kLongCommandBytes);
  command.take(qpc::pm_state, kMigrated, kMigrated);
  const Rights rights = take_rights(command, qp.rights, kSetsAllRights);
  const std::uint32_t port = command.take(ads::vhca_port_num);
  const std::uint32_t pkey_index = command.take(ads::pkey_index);
  command.finish();
  call.begin("rst2init");
  move_to_init(qp, port, pkey_index);
  qp.rights = rights;
}

/// For a field that changes nothing here but would on a network, so that a test can see it.
void take_and_trace(CommandReader& command, Field field) {
  const std::uint64_t value = command.take(field);
  if (settings().trace >= 1 && value != 0) note("field", "%s = %lu", field.name, value);
}

void take_global_route(CommandReader& command, Path& path) {
  path.gid_index = command.take(ads::src_addr_index);
  path.hop_limit = command.take(ads::hop_limit);
  for (unsigned byte = 0; byte < path.gid.size(); ++byte) {
    path.gid[byte] = command.take({ads::rgid_rip.name, ads::rgid_rip.offset + 8 * byte, 8});
  }
  take_and_trace(command, ads::tclass);
  command.take(ads::flow_label);
}

void take_roce_address(CommandReader& command, const Qp& qp, Path& path) {
  const Nic& here = *qp.context->nic;
  command.take(ads::grh, 0, 0);
  path.global = true;
  take_global_route(command, path);
  const GidEntry* source = here.gid_at(path.gid_index);
  command.take(ads::udp_sport, source != nullptr && source->roce_v2 ? 0xc000 : 0, 0xffff);
  take_and_trace(command, ads::dscp);
  take_and_trace(command, ads::eth_prio);
  const std::uint64_t mac = command.take(ads::rmac);
  const Nic* there = roce_neighbour(here, path.gid_index, path.gid);
  if (there != nullptr && mac != there->mac()) {
    broken("path", "QP %#x has MAC %#014lx for a GID at %#014lx", qp.id, mac, there->mac());
  }
}

void take_port_affinity(CommandReader& command, const Qp& qp) {
  const bool is_set = command.take(cmd::sets_port_affinity, 0, qp.context->nic->is_bond()) != 0;
  const std::uint64_t port =
      command.take(qpc::lag_tx_port_affinity, is_set, is_set ? kBondPorts : 0);
  if (settings().trace >= 1 && is_set) note("field", "lag_tx_port_affinity = %lu", port);
}

void take_rc_peer(CommandReader& command, const Qp& qp, Path& path) {
  path.peer_qpn = command.take(qpc::remote_qpn);
  path.receive_psn = command.take(qpc::next_rcv_psn);
  path.log_reads_served = command.take(qpc::log_rra_max);
  command.take(qpc::min_rnr_nak);
  command.take(ads::stat_rate);
  if (qp.context->nic->ethernet) return take_roce_address(command, qp, path);
  path.lid = command.take(ads::rlid);
  path.global = command.take(ads::grh) != 0;
  if (path.global) take_global_route(command, path);
}

void init_to_rtr(const Call& call, CommandReader& command, Qp& qp) {
  command.expect("INIT2RTR", kLongCommandBytes);
  Path path = {};
  path.mtu = command.take(qpc::mtu);
  const unsigned log_message_bytes = command.take(qpc::log_msg_max, 1, kLogMostMessageBytes);
  take_port_affinity(command, qp);
  const Rights rights = take_rights(command, qp.rights, 0);
  command.take(ads::vhca_port_num, 0, 1);
  command.take(ads::pkey_index, 0, 0);
  take_and_trace(command, ads::sl);
  if (qp.is(QpKind::rc)) {
    take_rc_peer(command, qp, path);
  } else {
    command.take(qpc::pm_state, 0, kMigrated);
    if (qp.context->nic->ethernet) take_and_trace(command, ads::eth_prio);
  }
  command.finish();
  call.begin("init2rtr");
  move_to_rtr(qp, path);
  qp.log_message_bytes = log_message_bytes;
  qp.rights = rights;
}

void rtr_to_rts(const Call& call, CommandReader& command, Qp& qp) {
  command.expect("RTR2RTS", kLongCommandBytes);
  const std::uint32_t send_psn = command.take(qpc::next_send_psn);
  const std::uint32_t log_reads_sent = command.take(qpc::log_sra_max);
  const Rights rights = take_rights(command, qp.rights, 0);
  take_and_trace(command, qpc::retry_count);
  command.take(qpc::rnr_retry);
  take_and_trace(command, qpc::log_ack_req_freq);
  take_and_trace(command, ads::ack_timeout);
  command.finish();
  call.begin("rtr2rts");
  move_to_rts(qp, send_psn, log_reads_sent);
  qp.rights = rights;
}

Qp& take_qp(const Call& call, std::uint16_t handle_attribute, CommandReader& command) {
  Qp& qp = model().by_handle<Qp>(call.context, call.word(handle_attribute));
  command.take(cmd::qpn, qp.id, qp.id);
  return qp;
}

void describe_general(std::span<std::byte> reply, const Nic& nic) {
  for (const Field flag : {cap::num_ports, cap::cqe_version, cap::cq_oi, cap::rc, cap::bf}) {
    set_field(reply, flag, 1);
  }
  set_field(reply, cap::log_max_qp_sz, kLogMostRingWqebbs);
  set_field(reply, cap::log_max_qp, std::countr_zero(kQpsPerStation));
  set_field(reply, cap::log_max_cq_sz, kLogMostCqEntries);
  set_field(reply, cap::log_max_cq, 20);
  set_field(reply, cap::log_max_ra_req_qp, kLogMostReads);
  set_field(reply, cap::log_max_ra_res_qp, kLogMostReads);
  set_field(reply, cap::dct, settings().dc);
  set_field(reply, cap::log_max_ra_req_dc, kLogMostDcReads);
  set_field(reply, cap::log_max_ra_res_dc, kLogMostDcReads);
  set_field(reply, cap::num_lag_ports, nic.ethernet ? kBondPorts : 0);
  set_field(reply, cap::init2_lag_tx_port_affinity, nic.ethernet);
  set_field(reply, cap::lag_dct, nic.ethernet);
  set_field(reply, cap::log_max_msg, kLogMostMessageBytes);
  set_field(reply, cap::port_type, nic.ethernet);
  set_field(reply, cap::roce, nic.ethernet);
  set_field(reply, cap::atomic, settings().atomics != Atomics::none);
  set_field(reply, cap::sq_ts_format, settings().real_time_clock && !nic.ethernet);
  set_field(reply, cap::log_pg_sz, 12);
  set_field(reply, cap::log_bf_reg_size, 9);
  set_field(reply, cap::max_wqe_sz_sq, kMostWqeBytes);
  set_field(reply, cap::max_wqe_sz_rq, 512);
}

void describe_atomics(std::span<std::byte> reply) {
  if (settings().atomics == Atomics::none) return;
  const bool masked = settings().atomics == Atomics::masked;
  const bool host_order = settings().atomic_reply != AtomicReply::big;
  set_field(reply, cap::atomic_req_8B_endianness_mode, host_order);
  set_field(reply, cap::supported_atomic_req_8B_endianness_mode_1, host_order);
  set_field(reply, cap::atomic_operations, masked ? 0xf : 0x3);
  set_field(reply, cap::atomic_size_qp, masked ? 4 | 8 : 8);
  set_field(reply, cap::atomic_size_dc, masked ? 4 | 8 : 8);
}

void query_lag(const Call& call, CommandReader& command) {
  command.expect("QUERY_LAG", kShortCommandBytes);
  command.finish();
  const std::span<std::byte> reply = reply_of(call, MLX5_IB_ATTR_DEVX_OTHER_CMD_OUT);
  call.begin("query_lag");
  set_field(reply, lagc::lag_state, call.context.nic->is_bond());
  set_field(reply, lagc::port_select_mode, settings().bond == Bond::by_hash);
}

}  // namespace

void create_devx_object(const Call& call) {
  CommandReader command(call.input_bytes(MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_IN));
  const std::uint64_t opcode = command.take(cmd::opcode);
  if (opcode != kCreateCq && opcode != kCreateQp) refuse_opcode(opcode, "mlx5dv_devx_obj_create");
  const std::span<std::byte> reply = reply_of(call, MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_OUT);
  const Object& object =
      opcode == kCreateCq ? create_devx_cq(call, command) : create_devx_qp(call, command);
  call.set_word(MLX5_IB_ATTR_DEVX_OBJ_CREATE_HANDLE, object.handle);
  set_field(reply, cmd::qpn, object.id);
}

void modify_devx_object(const Call& call) {
  CommandReader command(call.input_bytes(MLX5_IB_ATTR_DEVX_OBJ_MODIFY_CMD_IN));
  Qp& qp = take_qp(call, MLX5_IB_ATTR_DEVX_OBJ_MODIFY_HANDLE, command);
  reply_of(call, MLX5_IB_ATTR_DEVX_OBJ_MODIFY_CMD_OUT);
  switch (const std::uint64_t opcode = command.take(cmd::opcode)) {
    case kRst2Init:
      return reset_to_init(call, command, qp);
    case kInit2Rtr:
      return init_to_rtr(call, command, qp);
    case kRtr2Rts:
      return rtr_to_rts(call, command, qp);
    case kToError:
      command.expect("2ERR", kShortCommandBytes);
      command.finish();
      qp.card->state = QpState::error;
      return;
    default:
      refuse_opcode(opcode, "mlx5dv_devx_obj_modify");
  }
}

void query_devx_object(const Call& call) {
  CommandReader command(call.input_bytes(MLX5_IB_ATTR_DEVX_OBJ_QUERY_CMD_IN));
  command.expect("QUERY_QP", kShortCommandBytes);
  command.take(cmd::opcode, kQueryQp, kQueryQp);
  const Qp& qp = take_qp(call, MLX5_IB_ATTR_DEVX_OBJ_QUERY_HANDLE, command);
  command.finish();
  const std::span<std::byte> reply = reply_of(call, MLX5_IB_ATTR_DEVX_OBJ_QUERY_CMD_OUT);
  set_field(reply, qpc::state, static_cast<unsigned>(qp.state()));
  set_field(reply, qpc::pd, qp.pd->id);
  set_field(reply, qpc::cqn_snd, qp.cq->id);
  set_field(reply, qpc::uar_page, qp.uar->id);
  set_field(reply, qpc::log_sq_size, std::countr_zero(qp.entries));
  set_field(reply, qpc::mtu, qp.card->mtu);
  set_field(reply, qpc::remote_qpn, qp.card->peer_qpn);
  set_field(reply, qpc::hw_sq_wqebb_counter, qp.executed);
  set_field(reply, qpc::sw_sq_wqebb_counter, qp.fetched);
}

void query_capabilities(const Call& call) {
  enum Capabilities : std::uint8_t { kGeneral = 0, kAtomic = 3, kRoce = 4 };
  CommandReader command(call.input_bytes(MLX5_IB_ATTR_DEVX_OTHER_CMD_IN));
  const std::uint64_t opcode = command.take(cmd::opcode);
  if (opcode == kQueryLag) return query_lag(call, command);
  if (opcode != kQueryHcaCap) refuse_opcode(opcode, "mlx5dv_devx_general_cmd");
  command.expect("QUERY_HCA_CAP", kShortCommandBytes);
  const std::uint64_t kind = command.take(cmd::op_mod) >> 1;  // the low bit asks for current values
  command.finish();
  const std::span<std::byte> reply = reply_of(call, MLX5_IB_ATTR_DEVX_OTHER_CMD_OUT);
  call.begin("query_hca_cap");
  if (kind == kGeneral) describe_general(reply, *call.context.nic);
  if (kind == kAtomic) describe_atomics(reply);
  if (kind == kRoce) set_field(reply, cap::sw_r_roce_src_udp_port, call.context.nic->ethernet);
  if (kind == kRoce) set_field(reply, cap::qp_ts_format, settings().real_time_clock);
}

}  // namespace warpshmem::nic_model
