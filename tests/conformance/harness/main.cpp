// One PE of the suite. It prints its failures, and PE 0 one line at the end; the launcher turns any
// PE's exit status into the job's.
#include <unistd.h>
#include <warpshmem.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "tests/conformance/harness/suite.h"

namespace conformance {
namespace {

constexpr int kSkipped = 77;
constexpr int kFailuresShownPerTest = 3;
constexpr unsigned kDefaultDeadline = 10;
constexpr unsigned kDeadlinesForStartUp = 3;

// Signal handlers read this, so it is plain memory.
char whereabouts[256] = "start-up";
struct sigaction previous_actions[NSIG];

void say(std::string_view what) {
  char line[1024];
  size_t length = 0;
  for (const std::string_view part : {std::string_view(whereabouts), {": "}, what}) {
    length += part.copy(line + length, sizeof line - 1 - length);
  }
  line[length++] = '\n';
  [[maybe_unused]] const ssize_t written = write(STDOUT_FILENO, line, length);
}

void on_signal(int signal) {
  if (signal == SIGALRM) abandon("FAILED: still running at the deadline");
  say(signal == SIGTERM ? "stopped" : "FAILED: crashed");
  sigaction(signal, &previous_actions[signal], nullptr);
  raise(signal);
}

void watch_signals() {
  struct sigaction action = {};
  action.sa_handler = on_signal;
  for (const int signal : {SIGALRM, SIGTERM, SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT}) {
    sigaction(signal, &action, &previous_actions[signal]);
  }
}

unsigned deadline_seconds() {
  const char* text = std::getenv("CONFORMANCE_DEADLINE");
  if (text == nullptr || *text == '\0') return kDefaultDeadline;
  char* end = nullptr;
  const long seconds = std::strtol(text, &end, 10);
  if (*end != '\0' || seconds < 1 || seconds > 86400) {
    abandon("CONFORMANCE_DEADLINE takes a whole number of seconds, from 1 to 86400");
  }
  return static_cast<unsigned>(seconds);
}

void enter(const std::string& stage) {
  std::snprintf(whereabouts, sizeof whereabouts, "PE %d in %s", me(), stage.c_str());
  alarm(deadline_seconds());
}

class Reporter : public testing::EmptyTestEventListener {
 public:
  void OnTestStart(const testing::TestInfo& test) override {
    name_ = std::string(test.test_suite_name()) + "." + test.name();
    failures_ = 0;
    enter(name_);
    restart_random(std::hash<std::string>{}(name_) + GTEST_FLAG_GET(random_seed));
  }

  void OnTestPartResult(const testing::TestPartResult& part) override {
    if (!part.failed() || ++failures_ > kFailuresShownPerTest) return;
    std::printf("%s: FAILED at %s:%d\n%s\n", whereabouts,
                part.file_name() != nullptr ? part.file_name() : "?", part.line_number(),
                part.message());
  }

  void OnTestEnd(const testing::TestInfo& test) override {
    nvshmem_barrier_all();
    slowest_ = std::max(slowest_, {test.result()->elapsed_time(), name_});
  }

  void OnTestProgramEnd(const testing::UnitTest& all) override {
    enter("the summary");
    if (all.test_to_run_count() == 0) abandon("FAILED: the filter selects no test");
    const std::vector<uint64_t> passed = gather({all.Passed()});
    if (me() != 0) return;
    std::printf("%s: %d tests (%d skipped), %s backend, %d PEs, %.1f s; slowest %s, %.1f s\n",
                std::ranges::count(passed, 0) == 0 ? "passed" : "FAILED", all.test_to_run_count(),
                all.skipped_test_count(), warpshmem_backend(), pes(), seconds(all.elapsed_time()),
                slowest_.second.c_str(), seconds(slowest_.first));
  }

 private:
  static double seconds(testing::TimeInMillis time) { return static_cast<double>(time) / 1000; }

  std::string name_;
  int failures_ = 0;
  std::pair<testing::TimeInMillis, std::string> slowest_;
};

int run_suite(bool verbose) {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  watch_signals();
  alarm(kDeadlinesForStartUp * deadline_seconds());
  setenv("NVSHMEM_MAX_TEAMS", "24", 0);  // so that tests run out of teams soon
  if (!platform::start()) return kSkipped;

  testing::TestEventListeners& listeners = testing::UnitTest::GetInstance()->listeners();
  if (!verbose || me() != 0) delete listeners.Release(listeners.default_result_printer());
  listeners.Append(new Reporter);
  const int status = RUN_ALL_TESTS();
  enter("finalize");
  nvshmem_finalize();
  return status;
}

}  // namespace

void abandon(std::string_view reason) {
  say(reason);
  _exit(EXIT_FAILURE);
}

}  // namespace conformance

int main(int argc, char** argv) {
  const bool help = argc > 1 && std::strcmp(argv[1], "--help") == 0;
  testing::InitGoogleTest(&argc, argv);
  if (help || GTEST_FLAG_GET(list_tests)) return RUN_ALL_TESTS();
  const bool verbose = argc == 2 && std::strcmp(argv[1], "--verbose") == 0;
  if (argc > 1 && !verbose) conformance::abandon("the options are --verbose and GoogleTest's");
  if (GTEST_FLAG_GET(shuffle) && GTEST_FLAG_GET(random_seed) == 0) {
    conformance::abandon("--gtest_shuffle needs --gtest_random_seed, for all PEs to agree");
  }
  return conformance::run_suite(verbose);
}
