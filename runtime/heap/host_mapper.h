// Shared host memory, from memfd: it has no name, so nothing outlives the job.
#pragma once

#include "runtime/heap/window_memory.h"

namespace warpshmem {

class HostMapper : public Mapper {
 public:
  /// `node_pes` PEs draw on the machine's memory at once.
  explicit HostMapper(int node_pes) : node_pes_(static_cast<std::size_t>(node_pes)) {}

  Reservation reserve(std::size_t bytes) override;
  FileDescriptor create(std::size_t bytes) override;
  Undo map(char* address, std::size_t bytes, const FileDescriptor& memory) override;

 private:
  std::size_t node_pes_;
};

}  // namespace warpshmem
