// The NIC's thread, and the steps of each of its passes. A step says whether it did anything.
#pragma once

#include "model.h"

namespace warpshmem::nic_model {

void start_engine(Model& model);

/// Takes the doorbells, and turns the WQEs behind them into work.
bool fetch_work(Model& model);
/// Catches records that have moved on without a doorbell. Called every kAuditPeriod.
void audit_records(Model& model);
inline constexpr std::chrono::milliseconds kAuditPeriod{100};

/// Puts work on the wires, in an order as unhelpful as the rules allow.
bool issue_work(Model& model);
bool take_replies(Model& model);
/// Fails the work of QPs whose peer process has ended.
void audit_peers(Model& model);

/// Executes the requests of all processes, this one included.
bool serve_requests(Model& model);

/// Writes the CQEs that are due.
bool complete_work(Model& model);

/// Starts to copy the blocks from `first` up to `end` into the same places of `copy`.
void read_ring(Model& model, const Qp& qp, std::vector<std::byte>& copy, std::uint64_t first,
               std::uint64_t end);

}  // namespace warpshmem::nic_model
