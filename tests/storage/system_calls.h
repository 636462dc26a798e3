// Faults that a test plants in the file system's calls, and what it learns of them.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>

namespace warpshmem::testing {

struct SystemCalls {
  /// pread and pwrite fail with `error` where they would pass this offset.
  std::atomic<std::int64_t> fail_from = INT64_MAX;
  std::atomic<int> error = 0;
  /// They move at most a page, and every third is interrupted.
  std::atomic<bool> stutter = false;
  /// They wait while this is set, if they start at or past `hold_from`.
  std::atomic<bool> hold = false;
  std::atomic<std::int64_t> hold_from = 0;
  std::atomic<bool> refuse_o_direct = false;
  std::atomic<int> fallocate_error = 0;
  std::atomic<int> fsync_error = 0;
  std::atomic<bool> die_in_fsync = false;
  /// Unless empty, this runs after each writev. With `stutter` that takes a page of one part.
  std::function<void()> after_writev;
  /// Unless 0, the type that fstatfs gives.
  std::atomic<long> file_system = 0;

  std::atomic<int> held = 0;
  std::atomic<std::uint64_t> bytes_with_o_direct = 0;
  std::atomic<int> syncs = 0;
  std::atomic<int> syncs_before_rename = -1;
};

/// Each test starts with a new one.
extern SystemCalls* system_calls;

}  // namespace warpshmem::testing
