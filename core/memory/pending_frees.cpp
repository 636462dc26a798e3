#include "core/memory/pending_frees.h"

#include <algorithm>

namespace warpshmem {
namespace {

constexpr Seconds kPromptWork{1};

}  // namespace

// Kernels that have ended may have left requests with a transport.
bool PendingFrees::completes_work(Deadline deadline) {
  const bool has_ended = operations_.await_marked_work(deadline);
  operations_.settle();
  return has_ended;
}

bool PendingFrees::mark_work() {
  operations_.mark_queued_work();
  return completes_work(Deadline::after(Seconds(0)));
}

void PendingFrees::add(std::size_t offset, bool is_idle) {
  offsets_.insert(offset);
  if (is_idle) release();
}

void PendingFrees::reclaim_if_prompt(std::string_view call) {
  if (offsets_.empty()) return;
  reclaim_by(call, Deadline::after(is_work_slow_ ? Seconds(0) : kPromptWork));
}

bool PendingFrees::reclaim(std::string_view call) {
  if (offsets_.empty()) return false;
  reclaim_by(call, Deadline::after(timeout_));
  if (offsets_.empty()) return true;
  throw CollectiveError(
      Status::out_of_memory, "the heap is full, and ", offsets_.size(),
      " freed allocations cannot be reused: work that some PE queued before their free has "
      "not ended within WARPSHMEM_TIMEOUT; let kernels that wait for the host end first");
}

void PendingFrees::reclaim_by(std::string_view call, Deadline deadline) {
  const std::vector<Bytes> ended =
      world_.allgather(call, [&] { return to_wire(completes_work(deadline)); });
  is_work_slow_ = true;
  if (std::ranges::all_of(ended, from_wire<bool>)) release();
}

void PendingFrees::release() {
  for (const std::size_t offset : offsets_) allocator_.free(offset);
  offsets_.clear();
  is_work_slow_ = false;
}

}  // namespace warpshmem
