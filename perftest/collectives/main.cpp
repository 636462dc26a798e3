// Times the stream collectives of one library. perftest/README.md has the cases and the method.
#include <algorithm>
#include <fstream>
#include <iostream>
#include <map>

#include "perftest/collectives/trial.h"
#include "runtime/base/parse.h"
#include "runtime/base/text.h"
#include "tools/command_line.h"

namespace warpshmem::perf {
namespace {

constexpr const char* kUsage = R"(Usage: LAUNCHER PROGRAM --rendezvous DIR [OPTION...] CASE...

Prints CSV. A case is OPERATION/BUFFERS/SIZE, as in allgather/symmetric/48KiB.
  OPERATION   allreduce, allgather, reducescatter, alltoall or allreduce-rmsnorm
  BUFFERS     symmetric or ordinary; allgather and reducescatter also take the suffix -in-place

  --rendezvous DIR  a new folder, through which the PEs find each other
  --cpu             float in host memory, and not bfloat16 on a GPU
  --batch SIZE      what the calls of one timed batch add up to, for 2 to 100 calls [256M]
)";

constexpr int kRepetitions = 5;

struct Options {
  std::string rendezvous;
  bool on_cpu = false;
  std::size_t batch_bytes = std::size_t{256} << 20;
  std::vector<CollectiveCase> cases;
};

Options read_options(const CommandLine& line) {
  if (!line.rest.empty() && line.rest.front().starts_with('-')) {
    throw std::invalid_argument(concat("unknown option ", printable(line.rest.front())));
  }
  if (!line.given.contains("--rendezvous") || line.rest.empty() || !line.lacks_value.empty()) {
    throw std::invalid_argument("it needs --rendezvous and a case; see --help");
  }
  Options options;
  options.rendezvous = line.given.at("--rendezvous").back();
  options.on_cpu = line.given.contains("--cpu");
  if (line.given.contains("--batch")) {
    options.batch_bytes = parse_size(line.given.at("--batch").back()).value_or(0);
    if (options.batch_bytes == 0) throw std::invalid_argument("--batch takes a size, such as 4M");
  }
  for (const std::string& name : line.rest) options.cases.emplace_back(name);
  return options;
}

/// Collective. Only PE 0 prints, so a PE with wrong data leaves it a file.
bool is_right_everywhere(bool is_right, Rendezvous& job, const std::filesystem::path& mark) {
  if (!is_right) std::ofstream(mark).flush();
  job.barrier();
  return is_right && !std::filesystem::exists(mark);
}

bool measure(const Options& options) {
  Rendezvous job(options.rendezvous);
  const std::unique_ptr<Processor> processor = options.on_cpu ? make_cpu() : make_gpu(job.rank());
  const std::unique_ptr<Library> library = start_library(job, *processor);
  const std::size_t most = std::ranges::max(options.cases, {}, &CollectiveCase::bytes).bytes;
  std::map<bool, CollectiveTrial> trials;
  for (const CollectiveCase& each : options.cases) {
    trials.try_emplace(each.is_symmetric, *library, *processor, job, most, each.is_symmetric);
  }
  std::ostream out(job.rank() == 0 ? std::cout.rdbuf() : nullptr);
  out << "case,bytes,median_us,min_us,max_us,blocks,check,library,pes,gpu\n" << std::flush;
  bool all_right = true;
  for (int index = 0; const CollectiveCase& each : options.cases) {
    if (!library->offers(each.operation)) continue;
    CollectiveTrial& trial = trials.at(each.is_symmetric);
    bool is_right = trial.is_right(each);
    if (!is_right) std::cerr << concat("PE ", job.rank(), ": ", each.name, " gave wrong data\n");
    is_right = is_right_everywhere(is_right, job, concat(options.rendezvous, "/wrong", index++));
    all_right = all_right && is_right;
    const std::size_t calls = std::clamp<std::size_t>(options.batch_bytes / each.bytes, 2, 100);
    const Call call = trial.call_for(each);
    auto [seconds, blocks] = processor->time(
        [&] {
          for (std::size_t i = 0; i < calls; ++i) library->enqueue(call);
        },
        kRepetitions);
    std::ranges::sort(seconds);
    const double scale = 1e6 / static_cast<double>(calls);
    out << concat(each.name, ",", each.bytes, ",", seconds[kRepetitions / 2] * scale, ",",
                  seconds.front() * scale, ",", seconds.back() * scale, ",", blocks, ",",
                  is_right ? "ok" : "WRONG", ",", library->name(), ",", job.size(), ",",
                  processor->gpu(), "\n")
        << std::flush;
  }
  job.barrier();
  library->finalize();
  return all_right;
}

}  // namespace
}  // namespace warpshmem::perf

int main(int argc, char** argv) try {
  const warpshmem::CommandLine line({argv + 1, argv + argc}, {{"--help,-h"}, {"--cpu"}},
                                    {"--rendezvous", "--batch"});
  if (line.given.contains("--help")) {
    std::cout << warpshmem::perf::kUsage;
    return 0;
  }
  return warpshmem::perf::measure(warpshmem::perf::read_options(line)) ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << warpshmem::concat("collectives benchmark: ", error.what(), "\n");
  return dynamic_cast<const std::invalid_argument*>(&error) != nullptr ? 2 : 1;
}
