// Teams with the same members, which are made together when one is first needed.
#pragma once

#include <atomic>
#include <exception>
#include <mutex>
#include <torch/csrc/distributed/c10d/Store.hpp>
#include <vector>

#include "watchdog.h"

namespace warpshmem::pytorch {

class TeamSet {
 public:
  struct Members {
    c10::intrusive_ptr<c10d::Store> store;
    std::vector<std::uint64_t> global_ranks;  ///< in the order of the team
    int rank;
    Label label;
  };

  TeamSet(Members members, std::size_t count) : members_(std::move(members)), teams_(count) {}

  [[nodiscard]] const Label& label() const { return members_.label; }
  [[nodiscard]] bool is_made() const { return is_made_; }

  /// The first call waits for the other members. If it fails, so do all later ones.
  nvshmem_team_t get(std::size_t index, Timeout timeout);

  /// Collective, unless the job has failed. The destructor only leaves the teams to the end of the
  /// job.
  void destroy();

 private:
  void make(Timeout timeout);
  void fail(const char* what, const c10::Error& cause);

  Members members_;
  std::mutex mutex_;
  std::vector<nvshmem_team_t> teams_;
  std::atomic<bool> is_made_ = false;
  std::exception_ptr failure_;
};

}  // namespace warpshmem::pytorch
