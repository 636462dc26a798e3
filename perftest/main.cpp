// warpshmem-perf: see README.md.
#include <cstdlib>
#include <iostream>
#include <map>
#include <optional>
#include <stdexcept>

#include "perftest/job.h"
#include "perftest/measure.h"
#include "perftest/options.h"
#include "perftest/report.h"
#include "runtime/base/text.h"

namespace warpshmem::perf {
namespace {

constexpr int kBadArguments = 2;

void complain(const std::string& message) {
  std::cerr << concat("warpshmem-perf: ", printable(message), "\n");
}

int run(const Options& options) {
  Job job(options.rendezvous);
  std::optional<Report> report;
  if (job.me() == 0) report.emplace(options.format, job.environment(), std::cout);

  std::map<std::string, int> skipped;
  bool measured_any = false;
  bool wrong = false;
  for (const Case& measured : options.cases) {
    if (const auto missing = missing_for(measured, job)) {
      ++skipped[*missing];
      continue;
    }
    const Result result = measure(measured, options.effort, job);
    measured_any = true;
    wrong = wrong || result.check == Check::wrong;
    if (report) report->add(result);
  }
  if (report) {
    report->finish();
    for (const auto& [missing, count] : skipped) {
      complain(concat("cases skipped because they need ", missing, ": ", count));
    }
  }
  job.finalize();
  return measured_any && !wrong ? EXIT_SUCCESS : EXIT_FAILURE;
}

}  // namespace
}  // namespace warpshmem::perf

int main(int argc, char** argv) {
  using namespace warpshmem::perf;
  try {
    const Options options = parse_options({argv + 1, argv + argc});
    std::cout << options.answer;
    return options.answer.empty() ? run(options) : EXIT_SUCCESS;
  } catch (const std::invalid_argument& error) {
    complain(error.what());
    return kBadArguments;
  } catch (const std::exception& error) {
    complain(error.what());
    return EXIT_FAILURE;
  }
}
