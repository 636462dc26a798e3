#include "tools/run/process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <filesystem>
#include <thread>

#include "runtime/base/error.h"
#include "runtime/base/parse.h"
#include "tools/run/report.h"

namespace warpshmem::launcher {
namespace {

constexpr Seconds kTermToKill{2};
constexpr Seconds kKillToGivingUp{30};  // the driver takes seconds to free a large heap
constexpr Seconds kKillInterval{0.1};

// The limit on descriptors that the launcher started with.
const rlimit& users_descriptor_limit() {
  static const rlimit limit = [] {
    rlimit current{};
    getrlimit(RLIMIT_NOFILE, &current);
    return current;
  }();
  return limit;
}

bool redirect(int from, int to) {
  if (from < 0) from = open("/dev/null", O_RDWR | O_CLOEXEC);
  return dup2(from, to) == to;
}

// Returns only on failure, with errno set.
void become(Program program, pid_t parent) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) return;
  setpgid(0, program.group);
  if (!redirect(program.in, STDIN_FILENO) || !redirect(program.out, STDOUT_FILENO) ||
      !redirect(program.err, STDERR_FILENO)) {
    return;
  }
  setrlimit(RLIMIT_NOFILE, &users_descriptor_limit());
  for (const auto& [name, value] : program.environment) {
    if ((value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str())) != 0) return;
  }
  std::vector<char*> arguments;
  arguments.reserve(program.command.size() + 1);
  for (std::string& word : program.command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  execvp(arguments[0], arguments.data());
}

template <class Condition>
bool wait_until(Deadline deadline, Condition holds) {
  while (!holds()) {
    if (deadline.passed()) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return true;
}

// Reaps the children that have ended.
bool childless() {
  while (true) {
    const pid_t ended = waitpid(-1, nullptr, WNOHANG);
    if (ended <= 0) return ended < 0;
  }
}

// /proc/PID/stat starts "PID (NAME) STATE PARENT", and NAME may hold any character.
std::optional<long> parent_of(const std::filesystem::path& process) {
  const FileDescriptor file(open((process / "stat").c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, 256> start{};
  if (!file || read(file.get(), start.data(), start.size() - 1) <= 0) return std::nullopt;
  std::string_view text = start.data();
  text.remove_prefix(std::min(text.rfind(')') + std::string_view(") S ").size(), text.size()));
  return parse_integer(text.substr(0, text.find(' ')));
}

void signal_descendants(int signal) {
  std::multimap<long, long> children;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    const auto pid = parse_integer(entry.path().filename().string());
    if (!pid) continue;
    if (const auto parent = parent_of(entry.path())) children.emplace(*parent, *pid);
  }
  for (std::vector<long> parents = {getpid()}; !parents.empty();) {
    const auto child = children.extract(parents.back());
    if (child) {
      kill(static_cast<pid_t>(child.mapped()), signal);
      parents.push_back(child.mapped());
    } else {
      parents.pop_back();
    }
  }
}

}  // namespace

Pipe Pipe::open() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw system_failure("pipe");
  return {FileDescriptor(ends[0]), FileDescriptor(ends[1])};
}

void raise_descriptor_limit() {
  const rlim_t most = users_descriptor_limit().rlim_max;
  const rlimit raised = {most, most};
  setrlimit(RLIMIT_NOFILE, &raised);
}

pid_t fork_child(const std::function<int()>& body) {
  const pid_t child = fork();
  if (child < 0) throw system_failure("fork");
  if (child > 0) return child;
  try {
    _exit(body());
  } catch (const std::exception& error) {
    report(error.what());
    _exit(kLauncherFailed);
  }
}

pid_t spawn(const Program& program) {
  Pipe failure = Pipe::open();  // a successful exec closes it
  const pid_t child = fork_child([&, parent = getpid()] {
    become(program, parent);
    const int error = errno;
    return write(failure.writer.get(), &error, sizeof error) < 0 ? kLauncherFailed : 0;
  });
  failure.writer.reset();
  int error = 0;
  if (read(failure.reader.get(), &error, sizeof error) <= 0) return child;
  waitpid(child, nullptr, 0);
  throw std::system_error(error, std::generic_category(), "cannot run " + program.command.at(0));
}

int exit_status(int wait_status) {
  return WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : 128 + WTERMSIG(wait_status);
}

std::optional<int> await(pid_t child, Deadline deadline) {
  int status = 0;
  const int mode = deadline.is_never() ? 0 : WNOHANG;
  if (wait_until(deadline, [&] { return waitpid(child, &status, mode) == child; })) {
    return exit_status(status);
  }
  kill(child, SIGKILL);
  return std::nullopt;
}

void adopt_orphans() {
  if (prctl(PR_SET_CHILD_SUBREAPER, 1) != 0) throw system_failure("PR_SET_CHILD_SUBREAPER");
}

void end_descendants(Seconds grace) {
  if (wait_until(Deadline::after(grace), childless)) return;
  signal_descendants(SIGTERM);
  signal_descendants(SIGCONT);  // a stopped process cannot act on TERM
  if (wait_until(Deadline::after(kTermToKill), childless)) return;
  // One round can miss a process that is being forked meanwhile.
  for (const Deadline limit = Deadline::after(kKillToGivingUp); !limit.passed();) {
    signal_descendants(SIGKILL);
    if (wait_until(Deadline::after(kKillInterval), childless)) return;
  }
  report("warning: some processes of the job did not end on SIGKILL");
}

}  // namespace warpshmem::launcher
