#include "tests/job/jobs.h"

#include <filesystem>
#include <iomanip>

#include "runtime/base/text.h"
#include "runtime/base/token.h"

namespace warpshmem::testing {

std::string beside_test(const std::string& program) {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path() / program;
}

Command Job::command() const {
  Command result{{beside_test(backend == On::cpu ? "job_pe_cpu" : "job_pe_gpu")}, variables};
  result.arguments.insert(result.arguments.end(), scenarios.begin(), scenarios.end());
  if (backend == On::cpu) result.environment.emplace("WARPSHMEM_BACKEND", "cpu");
  // No daemon has its pipes there, so the PEs run without MPS even if the machine has it.
  result.environment.emplace("CUDA_MPS_PIPE_DIRECTORY", beside_test("no-mps"));
  result.deadline_seconds = 40;
  return result;
}

std::vector<Outcome> Job::run() const {
  const auto word = [] {
    return concat(std::hex, std::setw(16), std::setfill('0'), random_word());
  };
  const std::string name = concat(word(), word(), word());
  std::vector<Command> commands(pes, command());
  for (int pe = 0; pe < pes; ++pe) {
    Variables& environment = commands[pe].environment;
    environment.insert(
        {{"WARPSHMEM_JOB", name}, {"WARPSHMEM_RANK", concat(pe)}, {"WARPSHMEM_SIZE", concat(pes)}});
    if (pe != 1) continue;
    for (const auto& [variable, value] : on_pe_1) environment[variable] = value;
  }
  return run_together(commands);
}

std::vector<Outcome> Job::expect_success() const {
  std::vector<Outcome> outcomes = run();
  for (const Outcome& outcome : outcomes) {
    expect_exit(outcome, 0);
    EXPECT_EQ(occurrences(outcome.out, " done\n"), std::ssize(scenarios)) << outcome;
  }
  return outcomes;
}

void Job::expect_failure(const std::vector<std::string>& parts) const {
  for (const Outcome& outcome : run()) {
    expect_exit(outcome, 1, parts);
    EXPECT_EQ(occurrences(outcome.err, "warpshmem error"), 1) << outcome;
  }
}

void expect_exit(const Outcome& outcome, int status, const std::vector<std::string>& in_stderr) {
  EXPECT_FALSE(outcome.timed_out) << outcome;
  EXPECT_EQ(outcome.status, status) << outcome;
  for (const std::string& part : in_stderr) EXPECT_THAT(outcome.err, ::testing::HasSubstr(part));
}

}  // namespace warpshmem::testing
