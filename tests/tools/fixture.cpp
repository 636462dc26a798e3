#include "tests/tools/fixture.h"

#include <fstream>
#include <sstream>
#include <thread>

#include "runtime/base/deadline.h"
#include "runtime/base/error.h"
#include "runtime/base/parse.h"

namespace warpshmem::testing {
namespace {

namespace fs = std::filesystem;

constexpr const char* kAwait = R"(
  await() { for f; do until [ -s "$f" ] || ((SECONDS > 20)); do sleep 0.02; done; done; }
)";

constexpr const char* kCleanStart = R"(
  unset WARPSHMEM_BACKEND CUDA_VISIBLE_DEVICES CUDA_MPS_ACTIVE_THREAD_PERCENTAGE
  unset CUDA_DEVICE_MAX_CONNECTIONS CUDA_MPS_LOG_DIRECTORY
  cd "$DIR" || exit
)";

}  // namespace

LauncherTest::LauncherTest() {
  std::string name = "/tmp/warpshmem-test-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw system_failure("mkdtemp");
  folder_ = name;
  fs::create_directory(temporary());
  const fs::path bin = fs::read_symlink("/proc/self/exe").parent_path();
  const std::string fakes = bin.parent_path() / "lib" / "launcher-fakes";
  environment_ = {{"RUN", bin / "warpshmem-run"},
                  {"DIR", folder_},
                  {"TMPDIR", temporary()},
                  {"PATH", concat(fakes, ":", environment("PATH").value_or("/usr/bin:/bin"))},
                  {"LD_LIBRARY_PATH", fakes},
                  {"LC_ALL", "C"},
                  {"SHELL", "/bin/bash"},
                  {"CUDA_MPS_PIPE_DIRECTORY", folder_ / "users-mps"}};
}

LauncherTest::~LauncherTest() {
  std::error_code ignored;
  fs::remove_all(folder_, ignored);
}

Outcome LauncherTest::shell(const std::string& script, const std::string& pe_script) {
  environment_["PE"] = concat(kAwait, "me=$WARPSHMEM_RANK\n", pe_script);
  Outcome outcome = run({{"bash", "-c", concat(kAwait, kCleanStart, script)}, environment_, 30});
  EXPECT_FALSE(outcome.timed_out) << outcome;
  return outcome;
}

Outcome LauncherTest::job(int pes, const std::string& pe_script) {
  return shell(concat(R"(exec "$RUN" -n )", pes, R"( bash -c "$PE")"), pe_script);
}

std::string LauncherTest::file(const std::string& name) const {
  return concat(std::ifstream(folder_ / name).rdbuf());
}

bool LauncherTest::runs(const std::string& pid_file) const {
  const std::string pid(strip(file(pid_file)));
  EXPECT_NE(pid, "") << pid_file << " was not written";
  std::error_code gone_or_zombie;
  return !fs::read_symlink(concat("/proc/", pid, "/exe"), gone_or_zombie).empty();
}

std::vector<std::string> lines(const std::string& text) {
  std::vector<std::string> result;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) result.push_back(line);
  return result;
}

bool eventually(const std::function<bool()>& condition) {
  for (const Deadline deadline = Deadline::after(Seconds(20)); !deadline.passed();) {
    if (condition()) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return false;
}

}  // namespace warpshmem::testing
