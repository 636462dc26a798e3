// Shared host memory, from memfd: it has no name, so nothing outlives the job.
#pragma once

#include "runtime/heap/peer_va_range.h"

namespace warpshmem {

/// All segments lie in one file, at their offsets in the heap. The kernel grants any size and kills
/// a process later, so callers ask first whether the memory is there (core/memory/host_budget.h).
class HostMapper : public Mapper {
 public:
  HostMapper();

  Reservation reserve(std::size_t bytes) override;
  Undo commit(char* address, Segment segment) override;
  FileDescriptor share(char* address) override;
  Undo map(char* address, Segment segment, const FileDescriptor& memory) override;
  void discard(Segment segment) noexcept override;
  [[nodiscard]] std::size_t untouched_bytes() const override;

 private:
  void extend_file(std::size_t bytes);

  FileDescriptor file_;
  std::size_t file_bytes_ = 0;
  std::size_t committed_bytes_ = 0;
};

}  // namespace warpshmem
