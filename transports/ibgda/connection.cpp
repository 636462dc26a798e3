#include "transports/ibgda/connection.h"

#include <bit>

namespace warpshmem::ibgda {
namespace {

constexpr std::size_t kCommandBytes = 272;

// The fields keep the firmware's names. Those of a context are placed as they lie in a command.
namespace cq {
constexpr unsigned kContext = 0x80;
constexpr Field dbr_umem_valid = {kContext + 0x6, 1};
constexpr Field collapsed = {kContext + 0xb, 1};
constexpr Field overrun_ignored = {kContext + 0xe, 1};
constexpr Field dbr_umem_id = {kContext + 0x20, 32};
constexpr Field uar_page = {kContext + 0x68, 24};
constexpr Field eqn = {kContext + 0xb8, 8};
constexpr Field dbr_addr = {kContext + 0x1c0, 64};
constexpr Field umem_offset = {0x280, 64};
constexpr Field umem_id = {0x2c0, 32};
constexpr Field umem_valid = {0x2e0, 1};
}  // namespace cq

namespace qp {
constexpr Field opt_param_mask = {0x80, 32};
constexpr unsigned kContext = 0xc0;
constexpr Field lag_tx_port_affinity = {kContext + 0x4, 4};
constexpr Field st = {kContext + 0x8, 8};
constexpr Field pm_state = {kContext + 0x13, 2};
constexpr Field pd = {kContext + 0x28, 24};
constexpr Field mtu = {kContext + 0x40, 3};
constexpr Field log_msg_max = {kContext + 0x43, 5};
constexpr Field log_sq_size = {kContext + 0x51, 4};
constexpr Field ts_format = {kContext + 0x58, 2};
constexpr Field uar_page = {kContext + 0x68, 24};
constexpr Field remote_qpn = {kContext + 0xa8, 24};
constexpr Field log_ack_req_freq = {kContext + 0x380, 4};
constexpr Field log_sra_max = {kContext + 0x388, 3};
constexpr Field retry_count = {kContext + 0x38d, 3};
constexpr Field rnr_retry = {kContext + 0x390, 3};
constexpr Field cqn_snd = {kContext + 0x3e8, 24};
constexpr Field log_rra_max = {kContext + 0x488, 3};
constexpr Field atomic_mode = {kContext + 0x48c, 4};
constexpr Field remote_rights = {kContext + 0x490, 3};  // read, write and atomic
constexpr Field min_rnr_nak = {kContext + 0x4a3, 5};
constexpr Field cqn_rcv = {kContext + 0x4e8, 24};
constexpr Field dbr_addr = {kContext + 0x500, 64};
constexpr Field rq_type = {kContext + 0x565, 3};
constexpr Field dbr_umem_valid = {kContext + 0x683, 1};
constexpr Field dbr_umem_id = {kContext + 0x720, 32};
constexpr Field umem_offset = {0x800, 64};
constexpr Field umem_id = {0x840, 32};
constexpr Field umem_valid = {0x860, 1};

constexpr unsigned kPath = kContext + 0xc0;
constexpr Field pkey_index = {kPath + 0x10, 16};
constexpr Field grh = {kPath + 0x28, 1};
constexpr Field rlid = {kPath + 0x30, 16};
constexpr Field ack_timeout = {kPath + 0x40, 5};
constexpr Field src_addr_index = {kPath + 0x48, 8};
constexpr Field hop_limit = {kPath + 0x58, 8};
constexpr Field tclass = {kPath + 0x64, 8};
constexpr Field rgid = {kPath + 0x80, 128};
constexpr Field dscp = {kPath + 0x10a, 6};
constexpr Field udp_sport = {kPath + 0x110, 16};
constexpr Field eth_prio = {kPath + 0x121, 3};
constexpr Field sl = {kPath + 0x124, 4};
constexpr Field port = {kPath + 0x128, 8};
constexpr Field rmac = {kPath + 0x130, 48};
}  // namespace qp

constexpr unsigned kDcInitiator = 5;
constexpr unsigned kMigrated = 3;
constexpr unsigned kDefaultClock = 1;
constexpr unsigned kNoReceiveQueue = 3;
constexpr unsigned kAtomicsUpTo8Bytes = 3;
constexpr unsigned kAllRights = 7;
constexpr unsigned kAtomicRight = 1;
constexpr unsigned kRightsAreGiven = 0xe;
constexpr unsigned kAtomicRightIsGiven = 0x4;
constexpr unsigned kAffinityIsGiven = 0x8000;
constexpr unsigned kLogLongestMessage = 30;
constexpr unsigned kReceiverNotReadyPause = 12;
constexpr unsigned kEndlessRetries = 7;
/// As Linux sets it for verbs. Left at 0, every packet of a long write asks for an acknowledgement.
constexpr unsigned kLogPacketsPerAck = 8;
constexpr unsigned kFirstUdpPort = 0xc000;

/// It has one entry, so its size's logarithm stays 0.
Command::Made make_completion_queue(const Nic& nic, const Connection::Layout& layout) {
  Command command("CREATE_CQ", 0x400, kCommandBytes);
  command.set(cq::collapsed, 1)
      .set(cq::overrun_ignored, 1)
      .set(cq::uar_page, layout.register_page)
      .set(cq::eqn, nic.event_queue())
      .set(cq::umem_valid, 1)
      .set(cq::umem_id, layout.completion.umem)
      .set(cq::umem_offset, layout.completion.offset)
      .set(cq::dbr_umem_valid, 1)
      .set(cq::dbr_umem_id, layout.completion_records.umem)
      .set(cq::dbr_addr, layout.completion_records.offset);
  return command.create(nic.context());
}

Command::Made make_queue_pair(const Nic& nic, const Connection::Layout& layout,
                              std::uint32_t completions) {
  Command command("CREATE_QP", 0x500, kCommandBytes);
  command.set(qp::st, layout.is_dc ? kDcInitiator : 0)
      .set(qp::pm_state, kMigrated)
      .set(qp::pd, nic.domain_number())
      .set(qp::log_sq_size, static_cast<unsigned>(std::countr_zero(layout.depth)))
      .set(qp::uar_page, layout.register_page)
      .set(qp::ts_format, nic.has_real_time_clock() ? kDefaultClock : 0)
      .set(qp::cqn_snd, completions)
      .set(qp::cqn_rcv, completions)
      .set(qp::rq_type, kNoReceiveQueue)
      .set(qp::umem_valid, 1)
      .set(qp::umem_id, layout.ring.umem)
      .set(qp::umem_offset, layout.ring.offset)
      .set(qp::dbr_umem_valid, 1)
      .set(qp::dbr_umem_id, layout.records.umem)
      .set(qp::dbr_addr, layout.records.offset);
  return command.create(nic.context());
}

Command to_initial() { return {"RST2INIT_QP", 0x502, kCommandBytes}; }
Command to_receiving() { return {"INIT2RTR_QP", 0x503, kCommandBytes}; }

}  // namespace

Connection::Connection(const Nic& nic, const Layout& layout)
    : nic_(&nic),
      place_on_nic_(layout.place_on_nic),
      completions_(make_completion_queue(nic, layout)),
      pair_(make_queue_pair(nic, layout, completions_.number)) {
  if (layout.is_dc) start_initiator();
}

// Packet sequence numbers start at 0 on both ends.
void Connection::connect(const Path& path, std::uint32_t remote_number) {
  Command initial = to_initial();
  initial.set(qp::atomic_mode, kAtomicsUpTo8Bytes).set(qp::remote_rights, kAllRights);

  Command receiving = to_receiving();
  receiving.set(qp::remote_qpn, remote_number)
      .set(qp::log_rra_max, nic_->address().log_responses)
      .set(qp::min_rnr_nak, kReceiverNotReadyPause)
      .set(qp::opt_param_mask, kRightsAreGiven)
      .set(qp::remote_rights, kAllRights);
  describe_path(receiving, path, remote_number);
  start(initial, receiving, path.mtu, path.log_requests);
}

// Each WQE names its own target, so of a path there is only the service level.
void Connection::start_initiator() {
  const auto level = static_cast<unsigned>(nic_->settings().service_level);
  Command initial = to_initial();
  Command receiving = to_receiving();
  receiving.set(qp::pm_state, kMigrated)
      .set(qp::opt_param_mask, kAtomicRightIsGiven)
      .set(qp::remote_rights, kAtomicRight);
  if (nic_->port().is_ethernet) {
    receiving.set(qp::eth_prio, level & 7);
  } else {
    receiving.set(qp::sl, level);
  }
  start(initial, receiving, nic_->address().mtu, nic_->dc().log_requests);
}

void Connection::start(Command& initial, Command& receiving, std::uint8_t mtu,
                       std::uint8_t log_requests) {
  initial.set(qp::pm_state, kMigrated)
      .set(qp::port, nic_->port().number)
      .set(qp::pkey_index, static_cast<unsigned>(nic_->settings().partition_index));
  initial.modify(pair_);

  receiving.set(qp::mtu, mtu)
      .set(qp::log_msg_max, kLogLongestMessage)
      .set(qp::atomic_mode, kAtomicsUpTo8Bytes);
  if (const unsigned ports = nic_->bond_ports(); ports != 0) {
    receiving.set(qp::lag_tx_port_affinity, 1 + place_on_nic_ % ports)
        .set(qp::opt_param_mask, receiving.get(qp::opt_param_mask) | kAffinityIsGiven);
  }
  receiving.modify(pair_);

  Command sending("RTR2RTS_QP", 0x504, kCommandBytes);
  sending.set(qp::log_sra_max, log_requests)
      .set(qp::log_ack_req_freq, kLogPacketsPerAck)
      .set(qp::retry_count, static_cast<unsigned>(nic_->settings().retries))
      .set(qp::rnr_retry, kEndlessRetries)
      .set(qp::ack_timeout, static_cast<unsigned>(nic_->settings().ack_timeout));
  sending.modify(pair_);
}

void Connection::describe_path(Command& command, const Path& path,
                               std::uint32_t remote_number) const {
  const auto level = static_cast<unsigned>(nic_->settings().service_level);
  const auto traffic_class = static_cast<unsigned>(nic_->settings().traffic_class);
  command.set(qp::port, nic_->port().number);
  if (path.remote.is_ethernet || path.has_grh) {
    command.set(qp::src_addr_index, nic_->address().gid.index)
        .set(qp::hop_limit, Nic::kHopLimit)
        .set(qp::rgid, path.remote.gid.bytes);
  }
  if (path.remote.is_ethernet) {
    // Switches choose among their paths by the source port, so it varies.
    command.set(qp::rmac, path.address_vector.rmac)
        .set(qp::udp_sport, kFirstUdpPort | ((number() * 31 + remote_number) & 0x3fff))
        .set(qp::dscp, traffic_class >> 2)
        .set(qp::eth_prio, level & 7);
  } else {
    command.set(qp::rlid, path.remote.lid).set(qp::sl, level);
    if (path.has_grh) command.set(qp::grh, 1).set(qp::tclass, traffic_class);
  }
}

}  // namespace warpshmem::ibgda
