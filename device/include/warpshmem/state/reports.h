// How device code tells the library that something is wrong: host memory that a thread polls.
#pragma once

#include "../primitives/counter.h"
#include "../primitives/group.h"

namespace warpshmem {

/// A reason for device code to end the job.
enum class DeviceError : uint32_t {
  none,
  global_exit,
  bad_pe,
  no_atomics,
  bad_signal_op,
  bad_comparison,
  dropped_transport,
  not_shared,
  // Collectives find these. The detail of the first two is the team.
  mismatch,
  team_in_use,
  not_symmetric,
  bad_slice,
  // Only argument checks find these.
  outside_heap,
  past_heap_end,
  too_large,
  misaligned,
  null_buffer,
  null_indices,
  // Only tiles find this.
  tile_limit,
  // Only windows find these. The detail of the first three is the target PE.
  stale_window,
  outside_window,
  outside_buffer,
  bad_index_width,
};

/// A report of several words, which one thread at a time writes. A GPU's atomics on host memory
/// are not atomic with stores, so a thread that loses the race may put kBeingWritten back for good.
/// Readers therefore also take a claimed report once they know that its writer has finished.
template <class Content>
struct alignas(128) Report {
  enum : uint32_t { kEmpty, kBeingWritten, kWritten };

  uint32_t stage;
  Content content;

  /// Calls `fill(content)`, unless the last report is still there. Pairs with is_written().
  template <class Fill>
  WARPSHMEM_INLINE bool write(Fill fill) {
    if (!compare_exchange(stage, uint32_t{kEmpty}, uint32_t{kBeingWritten})) return false;
    fill(content);
    release_fence();
    store_after_fence(&stage, kWritten, 4);
    return true;
  }

  [[nodiscard]] WARPSHMEM_INLINE bool is_written() const { return load_acquire(stage) == kWritten; }
  [[nodiscard]] WARPSHMEM_INLINE bool is_claimed() const { return load_acquire(stage) != kEmpty; }
  WARPSHMEM_INLINE void clear() { store_after_fence(&stage, kEmpty, 4); }
};

/// A DeviceError with the values that its message names.
struct Fault {
  DeviceError error;
  int detail = 0;
  const void* address = nullptr;
  uint64_t bytes = 0;  ///< of the range, of the alignment, or of each of `count` elements
  uint64_t count = 0;
};

/// A call that a checked build has refused.
struct BadCall {
  char name[64];
  Fault fault;
  GridPlace place;
};

/// What the members of a team must agree on in a call (collectives/call.h). Each word has 48 bits.
struct Signature {
  uint64_t count;
  uint64_t form;
};

struct Mismatch {
  Signature ours;
  Signature theirs;
  int peer;
  bool is_of_message;
};

/// A wait that has outlasted the watchdog's timeout.
struct StuckWait {
  const void* word;
  uint64_t wanted;
  uint64_t seen;
  uint64_t alternatives;  ///< the words from `word` on, any of which would do
  uint8_t comparison;
  uint8_t width;
  bool is_signed;
};

struct Reports {
  static constexpr unsigned kWaits = 64;

  /// A DeviceError in the high half, its detail in the low. A single store raises it, so racing
  /// threads cannot mix their reports.
  uint64_t error;
  uint32_t is_aborted;  ///< the library's answer: AbortFlag::request
  Report<BadCall> bad_call;
  Report<Mismatch> mismatch;
  Report<StuckWait> waits[kWaits];  ///< by the word's address
};

}  // namespace warpshmem
