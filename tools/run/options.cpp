#include "tools/run/options.h"

#include <optional>

#include "runtime/base/error.h"
#include "runtime/base/parse.h"

namespace warpshmem::launcher {
namespace {

constexpr long kMostPes = 1024;

int parse_pes(std::string_view text) {
  const auto count = parse_integer(strip(text));
  if (!count || *count < 1 || *count > kMostPes) {
    throw Error(Status::invalid_value, "-n takes a number of PEs from 1 to ", kMostPes, ", not '",
                text, "'");
  }
  return static_cast<int>(*count);
}

// What follows -n, or its spelling under mpirun, in the same word.
std::optional<std::string_view> after_pes_option(std::string_view word) {
  if (word.starts_with("-no")) return std::nullopt;  // --no-mps with a dash too few
  for (const std::string_view name : {"--np", "-np", "-n"}) {
    if (word.starts_with(name)) return word.substr(name.size());
  }
  return std::nullopt;
}

}  // namespace

std::string_view usage() {
  return R"(Usage: warpshmem-run -n N [--no-mps] [--] PROGRAM [ARGUMENT...]

Runs N copies of PROGRAM on this machine as the PEs of one job.

  -n N, -np N   the number of PEs, from 1 to 1024
  --no-mps      do not set up CUDA MPS when there are more PEs than GPUs
  -h, --help    print this text
  --version     print the version

Each PE gets WARPSHMEM_RANK, WARPSHMEM_SIZE and WARPSHMEM_JOB. PE 0 reads the standard input.
Output is passed on in whole lines. HUP, INT, QUIT, TERM, USR1 and USR2 reach every PE.

The job ends 2 s after a PE fails, or 5 s after HUP, INT, QUIT or TERM: what still runs gets TERM,
and KILL 2 s later. No process that a PE started outlives the job.

PEs that share a GPU run under an MPS daemon: the one that is running, or else a private one.
Each gets an equal share of the SMs, unless CUDA_MPS_ACTIVE_THREAD_PERCENTAGE is set.

The exit status is that of the first PE to fail (128 plus the number of a fatal signal), 2 for a
mistake in the options, 125 if the launcher fails, 126 or 127 if PROGRAM cannot be run or found.
)";
}

Options parse_options(std::span<const std::string> words) {
  Options options;
  auto next = words.begin();
  while (next != words.end() && next->starts_with('-')) {
    const std::string& word = *next++;
    if (word == "--") break;
    if (word == "-h" || word == "--help" || word == "--version") {
      options.action = word == "--version" ? Options::Action::version : Options::Action::help;
      return options;
    }
    if (word == "--no-mps") {
      options.use_mps = false;
    } else if (const auto attached = after_pes_option(word); !attached) {
      throw Error(Status::invalid_value, "unknown option ", word);
    } else if (!attached->empty()) {
      options.pes = parse_pes(attached->substr(attached->starts_with('=') ? 1 : 0));
    } else {
      options.pes = parse_pes(next == words.end() ? "" : *next++);
    }
  }
  options.command.assign(next, words.end());
  if (options.pes == 0) {
    throw Error(Status::invalid_value, "give the number of PEs before the program, as in -n 2");
  }
  if (options.command.empty()) throw Error(Status::invalid_value, "no program to run");
  return options;
}

}  // namespace warpshmem::launcher
