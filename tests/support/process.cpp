#include "tests/support/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <filesystem>
#include <thread>

#include "runtime/base/deadline.h"
#include "runtime/base/error.h"
#include "runtime/base/file_descriptor.h"
#include "runtime/base/parse.h"

namespace warpshmem::testing {
namespace {

constexpr double kGraceSeconds = 3;

FileDescriptor make_capture() {
  FileDescriptor capture(memfd_create("output", MFD_CLOEXEC));
  if (!capture || fcntl(capture.get(), F_SETFL, O_APPEND) != 0) throw system_failure("memfd");
  return capture;
}

std::string contents(const FileDescriptor& capture) {
  std::string text;
  std::array<char, 4096> chunk{};
  ssize_t count = 0;
  while ((count = pread(capture.get(), chunk.data(), chunk.size(),
                        static_cast<off_t>(text.size()))) > 0) {
    text.append(chunk.data(), static_cast<std::size_t>(count));
  }
  return text;
}

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> full_environment(std::map<std::string, std::string> variables) {
  variables.emplace("NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME", "=lo");
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    variables.emplace(text.substr(0, text.find('=')), text.substr(text.find('=') + 1));
  }
  std::vector<std::string> entries;
  entries.reserve(variables.size());
  for (const auto& [name, value] : variables) entries.push_back(concat(name, "=", value));
  return entries;
}

/// Nobody may be there to reap an orphan, so one that has ended does not count.
bool has_living_member(pid_t group) {
  if (kill(-group, 0) != 0) return false;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    const auto pid =
        static_cast<pid_t>(parse_integer(entry.path().filename().string()).value_or(0));
    if (pid == 0 || getpgid(pid) != group) continue;
    std::error_code has_ended;
    if (!std::filesystem::read_symlink(entry.path() / "exe", has_ended).empty()) return true;
  }
  return false;
}

class Child {
 public:
  explicit Child(Command command)
      : deadline_seconds_(command.deadline_seconds), looks_for_strays_(command.looks_for_strays) {
    std::vector<std::string> variables = full_environment(command.environment);
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&files, out_.get(), STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, err_.get(), STDERR_FILENO);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    const int error =
        posix_spawnp(&pid_, command.arguments.at(0).c_str(), &files, &attributes,
                     pointers_to(command.arguments).data(), pointers_to(variables).data());
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    if (error != 0) throw system_failure(command.arguments[0], error);
  }

  /// Whether the process has ended; signals it once it is overdue.
  bool poll() {
    if (outcome_.status >= 0) return true;
    outcome_.seconds = Seconds(Deadline::Clock::now() - start_).count();
    int status = 0;
    if (waitpid(pid_, &status, WNOHANG) == pid_) {
      outcome_.status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
      return true;
    }
    if (outcome_.seconds > deadline_seconds_ + kGraceSeconds) {
      kill(-pid_, SIGKILL);
    } else if (outcome_.seconds > deadline_seconds_ && !outcome_.timed_out) {
      outcome_.timed_out = true;
      kill(-pid_, SIGTERM);
    }
    return false;
  }

  Outcome outcome() {
    const Deadline grace = Deadline::after(Seconds(kGraceSeconds));
    while (looks_for_strays_ && has_living_member(pid_) && !grace.passed()) usleep(10'000);
    outcome_.left_processes = looks_for_strays_ && has_living_member(pid_);
    outcome_.out = contents(out_);
    outcome_.err = contents(err_);
    return outcome_;
  }

 private:
  double deadline_seconds_;
  bool looks_for_strays_;
  Deadline::Clock::time_point start_ = Deadline::Clock::now();
  FileDescriptor out_ = make_capture();
  FileDescriptor err_ = make_capture();
  pid_t pid_ = -1;
  Outcome outcome_;
};

}  // namespace

std::ostream& operator<<(std::ostream& stream, const Outcome& outcome) {
  return stream << "status " << outcome.status << (outcome.timed_out ? " (timed out)" : "")
                << " after " << outcome.seconds << " s\n--- stdout\n"
                << outcome.out << "--- stderr\n"
                << outcome.err;
}

std::vector<Outcome> run_together(const std::vector<Command>& commands) {
  std::vector<Child> children(commands.begin(), commands.end());
  while (std::ranges::count_if(children, &Child::poll) != std::ssize(children)) {
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  std::vector<Outcome> outcomes;
  outcomes.reserve(children.size());
  for (Child& child : children) outcomes.push_back(child.outcome());
  return outcomes;
}

Outcome run(const Command& command) { return run_together({command}).front(); }

Command under_mpirun(int pes, Command command) {
  command.arguments.insert(command.arguments.begin(),
                           {environment("MPIRUN").value_or("mpirun"), "--allow-run-as-root",
                            "--oversubscribe", "--bind-to", "none", "-n", std::to_string(pes)});
  command.environment.insert({{"OMPI_MCA_oob_tcp_if_include", "lo"},
                              {"OMPI_MCA_pml", "ob1"},
                              {"OMPI_MCA_btl", "self,vader"}});
  return command;
}

int occurrences(const std::string& text, const std::string& needle) {
  int count = 0;
  for (auto at = text.find(needle); at != text.npos; at = text.find(needle, at + 1)) ++count;
  return count;
}

}  // namespace warpshmem::testing
