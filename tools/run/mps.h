// CUDA MPS for PEs that share a GPU. Without it they take turns, and each flag costs a time slice.
#pragma once

#include <filesystem>

#include "tools/run/process.h"

namespace warpshmem::launcher {

/// The owner adopts orphans, and so the daemon. Failures are warnings: the job runs without MPS.
class Mps {
 public:
  /// Does nothing unless `pes` PEs have to share GPUs.
  explicit Mps(int pes);
  Mps(const Mps&) = delete;
  Mps& operator=(const Mps&) = delete;
  /// Ends a private daemon, and with it every other descendant of this process.
  ~Mps();

  [[nodiscard]] const Environment& pe_environment() const { return pe_environment_; }

 private:
  void start_private_daemon();
  [[nodiscard]] Environment daemon_environment() const;

  std::filesystem::path folder_;
  Environment pe_environment_;
};

}  // namespace warpshmem::launcher
