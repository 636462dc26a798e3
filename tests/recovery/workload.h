// Rounds of calls on the selected job, whose results are checked whenever the job calls them good.
// It uses host calls alone, so it serves both backends.
#pragma once

#include <cstdint>
#include <vector>

#include "warpshmem.h"

namespace warpshmem::testing {

class Workload {
 public:
  /// Collective. `names` has a number for each PE, which its data derives from.
  Workload(warpshmem_job_t job, std::vector<int> names);

  /// Both give false once the job has failed, and throw if a wrong result is reported as good.
  [[nodiscard]] bool sum(std::size_t count);
  [[nodiscard]] bool round();

 private:
  [[nodiscard]] bool is_running() const { return warpshmem_job_status(job_) == 0; }
  [[nodiscard]] std::vector<std::uint64_t> data_of(int pe, std::size_t count) const;
  [[nodiscard]] bool holds(const std::uint64_t* words, int pe,
                           const std::vector<std::uint64_t>& expected, const char* what) const;
  [[nodiscard]] bool pass_on(std::size_t count);
  [[nodiscard]] bool use_a_team();
  [[nodiscard]] bool use_a_window();

  warpshmem_job_t job_;
  std::vector<int> names_;
  int me_ = nvshmem_my_pe();
  int pes_ = nvshmem_n_pes();
  std::uint64_t rounds_ = 0;
  std::uint64_t* source_;
  std::uint64_t* dest_;
  std::uint64_t* signal_;
};

}  // namespace warpshmem::testing
