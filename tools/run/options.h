// The command line of warpshmem-run.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace warpshmem::launcher {

struct Options {
  enum class Action { run, help, version };

  Action action = Action::run;
  int pes = 0;
  bool use_mps = true;
  std::vector<std::string> command;
};

[[nodiscard]] std::string_view usage();

/// Options end at the first word that is not one. Throws Status::invalid_value on a mistake.
[[nodiscard]] Options parse_options(std::span<const std::string> words);

}  // namespace warpshmem::launcher
