// The command line.
#pragma once

#include <string>
#include <vector>

#include "perftest/case.h"
#include "perftest/measure.h"
#include "perftest/report.h"

namespace warpshmem::perf {

struct Options {
  std::string answer;  ///< what to print in place of measuring
  std::vector<Case> cases;
  Effort effort;
  Format format = Format::table;
  std::string rendezvous;
};

/// Throws std::invalid_argument, with a message for the user.
[[nodiscard]] Options parse_options(const std::vector<std::string>& arguments);

}  // namespace warpshmem::perf
