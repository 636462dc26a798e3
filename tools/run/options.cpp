#include "tools/run/options.h"

#include <algorithm>

#include "runtime/base/error.h"
#include "runtime/base/parse.h"
#include "tools/command_line.h"

namespace warpshmem::launcher {
namespace {

constexpr long kMostPes = 1024;
constexpr const char* kVersion = "warpshmem-run " WARPSHMEM_PROJECT_VERSION "\n";

/// mpirun's spellings of the count, such as -np 2 and -n2, in the one form that CLI11 knows.
std::string in_long_form(const std::string& word) {
  for (const std::string name : {"--np", "-np", "-n"}) {
    if (word == name) return "--np";
    if (!word.starts_with(name) || word.starts_with("-no")) continue;  // --no-mps, a dash short
    return "--np=" + word.substr(name.size() + (word[name.size()] == '=' ? 1 : 0));
  }
  return word;
}

constexpr const char* kUsage =
    R"(Usage: warpshmem-run -n N [--no-mps] [--keep-going] [--] PROGRAM [ARGUMENT...]

Runs N copies of PROGRAM on this machine as the PEs of one job.

  -n N, -np N   the number of PEs, from 1 to 1024
  --no-mps      do not set up CUDA MPS when there are more PEs than GPUs
  --keep-going  let the other PEs run on when one fails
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
With --keep-going, a PE that a signal kills does not count as failed if another exits with 0.
)";

}  // namespace

Options parse_options(const std::vector<std::string>& words) {
  std::vector<std::string> respelt(words.size());
  std::ranges::transform(words, respelt.begin(), in_long_form);
  CommandLine line(respelt, {{"-h,--help"}, {"--version"}, {"--no-mps"}, {"--keep-going"}},
                   {"--np"});
  Options options;
  if (line.given.contains("--version")) options.answer = kVersion;
  if (line.given.contains("-h")) options.answer = kUsage;
  if (!options.answer.empty()) return options;
  options.use_mps = !line.given.contains("--no-mps");
  options.keeps_going = line.given.contains("--keep-going");
  if (!line.lacks_value.empty()) line.given["--np"].emplace_back();
  for (const std::string& text : line.given["--np"]) {
    const long count = parse_integer(strip(text)).value_or(0);
    if (count < 1 || count > kMostPes) {
      throw Error(Status::invalid_value, "-n takes a number of PEs from 1 to ", kMostPes, ", not '",
                  text, "'");
    }
    options.pes = static_cast<int>(count);
  }
  const bool has_dashes = !line.rest.empty() && line.rest[0].starts_with('-');
  if (has_dashes && line.rest[0] != "--") {
    throw Error(Status::invalid_value, "unknown option ", line.rest[0]);
  }
  options.command.assign(words.end() - std::ssize(line.rest) + (has_dashes ? 1 : 0), words.end());
  if (options.pes == 0) {
    throw Error(Status::invalid_value, "give the number of PEs before the program, as in -n 2");
  }
  if (options.command.empty()) throw Error(Status::invalid_value, "no program to run");
  return options;
}

}  // namespace warpshmem::launcher
