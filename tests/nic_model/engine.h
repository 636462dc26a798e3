// The NIC's thread, and the steps of each of its passes. A step says whether it did anything.
#pragma once

#include "model.h"

namespace warpshmem::nic_model {

void start_engine(Model& model);

/// Takes the doorbells, and decodes the WQEs behind them.
bool fetch_wqes(Model& model);
/// Catches records that have moved on without a doorbell. Called every kAuditPeriod.
void audit_records(Model& model);
inline constexpr std::chrono::milliseconds kAuditPeriod{100};

/// Puts WQEs on the wires, in an order as unhelpful as the rules allow.
bool issue_wqes(Model& model);
bool take_replies(Model& model);
/// Fails the WQEs of QPs whose peer process has ended.
void audit_peers(Model& model);

/// Executes the requests of all processes, this one included.
bool serve_requests(Model& model);

/// Writes the CQEs that are due.
bool complete_wqes(Model& model);

/// Starts to copy the WQEBBs from `first` up to `end` into the same places of `copy`.
void read_ring(Model& model, const Qp& qp, std::vector<std::byte>& copy, std::uint64_t first,
               std::uint64_t end);

}  // namespace warpshmem::nic_model
