// The command line of warpshmem-run.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace warpshmem::launcher {

struct Options {
  std::string_view answer;  ///< what to print in place of running a job
  int pes = 0;
  bool use_mps = true;
  bool keeps_going = false;
  std::vector<std::string> command;
};

/// Options end at the first word that is not one. Throws Status::invalid_value on a mistake.
[[nodiscard]] Options parse_options(const std::vector<std::string>& words);

}  // namespace warpshmem::launcher
