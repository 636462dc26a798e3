// The command line.
#pragma once

#include <string>
#include <vector>

#include "perftest/case.h"
#include "perftest/measure.h"
#include "perftest/report.h"

namespace warpshmem::perf {

struct Options {
  enum class Action { measure, list, help };

  Action action = Action::measure;
  std::vector<Case> cases;
  Effort effort;
  Format format = Format::table;
  std::string rendezvous;
};

/// Throws std::invalid_argument, with a message for the user.
[[nodiscard]] Options parse_options(const std::vector<std::string>& arguments);

[[nodiscard]] std::string usage();

}  // namespace warpshmem::perf
