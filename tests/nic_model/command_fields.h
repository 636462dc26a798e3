// The fields of firmware commands, under the names of rdma-core's providers/mlx5/mlx5_ifc.h. That
// header lacks the CQ context, the umem offsets and two fields of bonds, which are as in UCX's
// ib_mlx5_ifc.h.
#pragma once

#include "command_bits.h"

namespace warpshmem::nic_model {

/// Outside any context. A reply has its new CQN or QPN in `qpn`.
namespace cmd {
inline constexpr Field opcode{"opcode", 0x0, 16};
inline constexpr Field op_mod{"op_mod", 0x30, 16};
inline constexpr Field qpn{"qpn", 0x48, 24};
inline constexpr Field opt_param_mask{"opt_param_mask", 0x80, 32};
inline constexpr Field sets_port_affinity{"bit 15 of opt_param_mask", 0x90, 1};
inline constexpr Field cq_umem_offset{"cq_umem_offset", 0x280, 64};
inline constexpr Field cq_umem_id{"cq_umem_id", 0x2c0, 32};
inline constexpr Field cq_umem_valid{"cq_umem_valid", 0x2e0, 1};
inline constexpr Field wq_umem_offset{"wq_umem_offset", 0x800, 64};
inline constexpr Field wq_umem_id{"wq_umem_id", 0x840, 32};
inline constexpr Field wq_umem_valid{"wq_umem_valid", 0x860, 1};
}  // namespace cmd

/// The CQ context.
namespace cqc {
inline constexpr unsigned kStart = 0x80;
inline constexpr Field dbr_umem_valid{"dbr_umem_valid", kStart + 0x6, 1};
inline constexpr Field cqe_sz{"cqe_sz", kStart + 0x8, 3};
inline constexpr Field cc{"cc", kStart + 0xb, 1};
inline constexpr Field oi{"oi", kStart + 0xe, 1};
inline constexpr Field dbr_umem_id{"dbr_umem_id", kStart + 0x20, 32};
inline constexpr Field log_cq_size{"log_cq_size", kStart + 0x63, 5};
inline constexpr Field uar_page{"uar_page", kStart + 0x68, 24};
inline constexpr Field c_eqn{"c_eqn", kStart + 0xb8, 8};
inline constexpr Field log_page_size{"log_page_size", kStart + 0xc3, 5};
inline constexpr Field dbr_addr{"dbr_addr", kStart + 0x1c0, 64};
}  // namespace cqc

/// The QP context.
namespace qpc {
inline constexpr unsigned kStart = 0xc0;
inline constexpr Field state{"state", kStart + 0x0, 4};
inline constexpr Field lag_tx_port_affinity{"lag_tx_port_affinity", kStart + 0x4, 4};
inline constexpr Field st{"st", kStart + 0x8, 8};
inline constexpr Field pm_state{"pm_state", kStart + 0x13, 2};
inline constexpr Field pd{"pd", kStart + 0x28, 24};
inline constexpr Field mtu{"mtu", kStart + 0x40, 3};
inline constexpr Field log_msg_max{"log_msg_max", kStart + 0x43, 5};
inline constexpr Field log_sq_size{"log_sq_size", kStart + 0x51, 4};
inline constexpr Field ts_format{"ts_format", kStart + 0x58, 2};
inline constexpr Field uar_page{"uar_page", kStart + 0x68, 24};
inline constexpr Field user_index{"user_index", kStart + 0x88, 24};
inline constexpr Field log_page_size{"log_page_size", kStart + 0xa3, 5};
inline constexpr Field remote_qpn{"remote_qpn", kStart + 0xa8, 24};
inline constexpr Field log_ack_req_freq{"log_ack_req_freq", kStart + 0x380, 4};
inline constexpr Field log_sra_max{"log_sra_max", kStart + 0x388, 3};
inline constexpr Field retry_count{"retry_count", kStart + 0x38d, 3};
inline constexpr Field rnr_retry{"rnr_retry", kStart + 0x390, 3};
inline constexpr Field next_send_psn{"next_send_psn", kStart + 0x3c8, 24};
inline constexpr Field cqn_snd{"cqn_snd", kStart + 0x3e8, 24};
inline constexpr Field log_rra_max{"log_rra_max", kStart + 0x488, 3};
inline constexpr Field atomic_mode{"atomic_mode", kStart + 0x48c, 4};
inline constexpr Field rre{"rre", kStart + 0x490, 1};
inline constexpr Field rwe{"rwe", kStart + 0x491, 1};
inline constexpr Field rae{"rae", kStart + 0x492, 1};
inline constexpr Field min_rnr_nak{"min_rnr_nak", kStart + 0x4a3, 5};
inline constexpr Field next_rcv_psn{"next_rcv_psn", kStart + 0x4a8, 24};
inline constexpr Field cqn_rcv{"cqn_rcv", kStart + 0x4e8, 24};
inline constexpr Field dbr_addr{"dbr_addr", kStart + 0x500, 64};
inline constexpr Field rq_type{"rq_type", kStart + 0x565, 3};
inline constexpr Field hw_sq_wqebb_counter{"hw_sq_wqebb_counter", kStart + 0x5a0, 16};
inline constexpr Field sw_sq_wqebb_counter{"sw_sq_wqebb_counter", kStart + 0x5b0, 16};
inline constexpr Field cs_req{"cs_req", kStart + 0x630, 8};
inline constexpr Field dbr_umem_valid{"dbr_umem_valid", kStart + 0x683, 1};
inline constexpr Field dbr_umem_id{"dbr_umem_id", kStart + 0x720, 32};
}  // namespace qpc

/// The primary path of a QP context.
namespace ads {
inline constexpr unsigned kStart = qpc::kStart + 0xc0;
inline constexpr Field pkey_index{"pkey_index", kStart + 0x10, 16};
inline constexpr Field grh{"grh", kStart + 0x28, 1};
inline constexpr Field rlid{"rlid", kStart + 0x30, 16};
inline constexpr Field ack_timeout{"ack_timeout", kStart + 0x40, 5};
inline constexpr Field src_addr_index{"src_addr_index", kStart + 0x48, 8};
inline constexpr Field stat_rate{"stat_rate", kStart + 0x54, 4};
inline constexpr Field hop_limit{"hop_limit", kStart + 0x58, 8};
inline constexpr Field tclass{"tclass", kStart + 0x64, 8};
inline constexpr Field flow_label{"flow_label", kStart + 0x6c, 20};
inline constexpr Field rgid_rip{"rgid_rip", kStart + 0x80, 128};
inline constexpr Field dscp{"dscp", kStart + 0x10a, 6};
inline constexpr Field udp_sport{"udp_sport", kStart + 0x110, 16};
inline constexpr Field eth_prio{"eth_prio", kStart + 0x121, 3};
inline constexpr Field sl{"sl", kStart + 0x124, 4};
inline constexpr Field vhca_port_num{"vhca_port_num", kStart + 0x128, 8};
inline constexpr Field rmac{"rmac", kStart + 0x130, 48};
}  // namespace ads

/// The reply to QUERY_LAG.
namespace lagc {
inline constexpr unsigned kStart = 0x40;
inline constexpr Field port_select_mode{"port_select_mode", kStart + 0x15, 3};
inline constexpr Field lag_state{"lag_state", kStart + 0x1d, 3};
}  // namespace lagc

/// The general, atomic and RoCE capabilities, each in a reply of its own.
namespace cap {
inline constexpr unsigned kStart = 0x80;
inline constexpr Field log_max_qp_sz{"log_max_qp_sz", kStart + 0x88, 8};
inline constexpr Field log_max_qp{"log_max_qp", kStart + 0x9b, 5};
inline constexpr Field log_max_cq_sz{"log_max_cq_sz", kStart + 0xc8, 8};
inline constexpr Field log_max_cq{"log_max_cq", kStart + 0xdb, 5};
inline constexpr Field log_max_ra_req_dc{"log_max_ra_req_dc", kStart + 0x12a, 6};
inline constexpr Field log_max_ra_res_dc{"log_max_ra_res_dc", kStart + 0x13a, 6};
inline constexpr Field log_max_ra_req_qp{"log_max_ra_req_qp", kStart + 0x14a, 6};
inline constexpr Field log_max_ra_res_qp{"log_max_ra_res_qp", kStart + 0x15a, 6};
inline constexpr Field port_type{"port_type", kStart + 0x1b6, 2};
inline constexpr Field num_ports{"num_ports", kStart + 0x1b8, 8};
inline constexpr Field log_max_msg{"log_max_msg", kStart + 0x1c3, 5};
inline constexpr Field init2_lag_tx_port_affinity{"init2_lag_tx_port_affinity", kStart + 0x1f8, 1};
inline constexpr Field cqe_version{"cqe_version", kStart + 0x1fc, 4};
inline constexpr Field dct{"dct", kStart + 0x21a, 1};
inline constexpr Field roce{"roce", kStart + 0x21d, 1};
inline constexpr Field atomic{"atomic", kStart + 0x21e, 1};
inline constexpr Field cq_oi{"cq_oi", kStart + 0x220, 1};
inline constexpr Field rc{"rc", kStart + 0x23f, 1};
inline constexpr Field log_pg_sz{"log_pg_sz", kStart + 0x258, 8};
inline constexpr Field bf{"bf", kStart + 0x260, 1};
inline constexpr Field log_bf_reg_size{"log_bf_reg_size", kStart + 0x26b, 5};
inline constexpr Field lag_dct{"lag_dct", kStart + 0x276, 2};
inline constexpr Field num_lag_ports{"num_lag_ports", kStart + 0x27c, 4};
inline constexpr Field max_wqe_sz_sq{"max_wqe_sz_sq", kStart + 0x290, 16};
inline constexpr Field max_wqe_sz_rq{"max_wqe_sz_rq", kStart + 0x2b0, 16};
inline constexpr Field atomic_req_8B_endianness_mode{"atomic_req_8B_endianness_mode", kStart + 0x40,
                                                     2};
inline constexpr Field supported_atomic_req_8B_endianness_mode_1{
    "supported_atomic_req_8B_endianness_mode_1", kStart + 0x46, 1};
inline constexpr Field atomic_operations{"atomic_operations", kStart + 0x90, 16};
inline constexpr Field atomic_size_qp{"atomic_size_qp", kStart + 0xb0, 16};
inline constexpr Field atomic_size_dc{"atomic_size_dc", kStart + 0xd0, 16};
inline constexpr Field sw_r_roce_src_udp_port{"sw_r_roce_src_udp_port", kStart + 0x4, 1};
inline constexpr Field sq_ts_format{"sq_ts_format", kStart + 0x440, 2};
inline constexpr Field qp_ts_format{"qp_ts_format", kStart + 0x1e, 2};
}  // namespace cap

}  // namespace warpshmem::nic_model
