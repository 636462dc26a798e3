#include "child.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <sstream>

#include "../rules.h"

namespace warpshmem::testing {
namespace {

constexpr unsigned kDeadlineSeconds = 30;

std::pair<int, std::string> run_child(const std::string& settings, const Body& body) {
  const int errors = memfd_create("errors", 0);
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    alarm(kDeadlineSeconds);
    dup2(errors, STDERR_FILENO);
    std::istringstream words(settings);
    for (std::string word; words >> word;) {
      const std::size_t equals = word.find('=');
      setenv(("NIC_MODEL_" + word.substr(0, equals)).c_str(), &word[equals + 1], 1);
    }
    try {
      body();
    } catch (const std::exception& error) {
      ADD_FAILURE() << error.what();
    }
    std::fflush(nullptr);
    _exit(::testing::Test::HasFailure() ? 1 : 0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  std::string text(4096, '\0');
  text.resize(pread(errors, text.data(), text.size(), 0));
  close(errors);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), text};
}

}  // namespace

void expect_clean(const std::string& settings, const Body& body) {
  const auto [status, text] = run_child(settings, body);
  EXPECT_EQ(status, 0) << settings << "\n" << text;
}

void expect_broken(const std::string& rule, const std::string& words, const Body& body,
                   const std::string& settings) {
  const auto [status, text] = run_child(settings, body);
  EXPECT_TRUE(status == nic_model::kBrokenRuleStatus &&
              text.starts_with("nic-model: " + rule + ": ") &&
              text.find(words) != std::string::npos && text.find('\n') == text.size() - 1)
      << "wanted " << rule << " with '" << words << "', got status " << status << ": " << text;
}

}  // namespace warpshmem::testing
