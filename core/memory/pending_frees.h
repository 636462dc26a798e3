// Delays the reuse of a freed allocation while work that any PE queued earlier may touch it.
//
// A free cannot just wait for that work, which may itself be waiting for a later call of the host.
#pragma once

#include <set>

#include "core/backend/operations.h"
#include "runtime/control/oob_group.h"
#include "runtime/heap/offset_allocator.h"

namespace warpshmem {

class PendingFrees {
 public:
  PendingFrees(OobGroup& world, Operations& operations, OffsetAllocator& allocator, Seconds timeout)
      : world_(world), operations_(operations), allocator_(allocator), timeout_(timeout) {}

  [[nodiscard]] bool holds(std::size_t offset) const { return offsets_.contains(offset); }

  /// A PE's step of a free: whether it is done with all that it has queued.
  [[nodiscard]] bool mark_work();
  /// `is_idle` if that was so on every PE.
  void add(std::size_t offset, bool is_idle);

  /// Collective. Gives the allocations back to the allocator if their work ends soon, so that a
  /// heap's layout seldom depends on timing.
  void reclaim_if_prompt(std::string_view call);
  /// The same with a long wait. False if none is pending. A timeout throws a CollectiveError.
  bool reclaim(std::string_view call);

 private:
  bool completes_work(Deadline deadline);
  void reclaim_by(std::string_view call, Deadline deadline);
  void release();

  OobGroup& world_;
  Operations& operations_;
  OffsetAllocator& allocator_;
  Seconds timeout_;
  std::set<std::size_t> offsets_;
  bool is_work_slow_ = false;  ///< so waiting again would only stall each allocation
};

}  // namespace warpshmem
