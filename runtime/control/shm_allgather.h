// Allgathers in shared memory, for PEs on one host that arrive at nearly the same time. An
// allgather over the control connections wakes three threads in a row, and these wake none.
//
// This is only a fast path. It serves either every PE of an allgather or none, and whatever is not
// quick and plain (a late or dead PE, different calls, a long message) is left to the Control.
#pragma once

#include <unistd.h>

#include <optional>
#include <vector>

#include "runtime/base/undo.h"
#include "runtime/control/control.h"

namespace warpshmem {

class ShmAllgather {
 public:
  /// Longer than the PEs are apart after an allgather that woke them, so the next one succeeds.
  static constexpr Seconds kTimeout{200e-6};

  [[nodiscard]] static std::size_t bytes_for(int group_size);

  /// `memory` is page-aligned, shared by all ranks, and zero before the first allgather. `holder`
  /// keeps it mapped. It serves one context id, whose allgathers need not all use it.
  ShmAllgather(void* memory, Undo holder, Seconds timeout = kTimeout)
      : memory_(memory), holder_(std::move(holder)), timeout_(timeout) {}

  /// Gives what Control::allgather would, or nothing; the caller must then call that.
  [[nodiscard]] std::optional<std::vector<Bytes>> allgather(const Allgather& call,
                                                            ByteView contribution);

 private:
  [[nodiscard]] bool await_all(const Allgather& call);

  void* memory_;
  Undo holder_;
  Seconds timeout_;
  pid_t process_ = getpid();
  // After a long wait this PE waits for nobody in some allgathers, and in twice as many after each
  // further one. So PEs that are uneven or short of cores waste little time here.
  std::uint64_t skips_ = 0;
  std::uint64_t skips_until_ = 0;
};

}  // namespace warpshmem
