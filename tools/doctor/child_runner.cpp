#include "tools/doctor/child_runner.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstring>
#include <iostream>
#include <mutex>

#include "runtime/base/error.h"

namespace warpshmem::doctor {
namespace {

constexpr std::size_t kKeptOutput = std::size_t{64} << 10;
/// A process that is stuck in a driver may not even die.
constexpr Seconds kTimeToDie{1};

/// A pipe from the child. Its reader never waits.
struct ChildPipe {
  FileDescriptor reader;
  FileDescriptor writer;

  ChildPipe() {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) throw system_failure("pipe");
    reader.reset(ends[0]);
    writer.reset(ends[1]);
    fcntl(reader.get(), F_SETFL, O_NONBLOCK);
  }

  /// One read takes all that a pipe holds.
  std::string take() {
    std::string text(std::size_t{1} << 20, '\0');
    const ssize_t count = read(reader.get(), text.data(), text.size());
    if (count == 0) reader.reset();
    text.resize(count < 0 ? 0 : static_cast<std::size_t>(count));
    return text;
  }
};

sigset_t awaited_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGCHLD, SIGINT, SIGTERM}) sigaddset(&signals, signal);
  return signals;
}

[[noreturn]] void be_child(const std::function<void(const Emit&)>& work, pid_t parent, int messages,
                           int output) noexcept {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(1);
  const sigset_t signals = awaited_signals();
  sigprocmask(SIG_UNBLOCK, &signals, nullptr);
  // Nothing that a library prints may land in the report.
  dup2(output, STDOUT_FILENO);
  dup2(output, STDERR_FILENO);
  std::mutex mutex;
  const auto send = [&](const Json& message) {
    const std::string line = encode(message) + "\n";
    const std::lock_guard lock(mutex);
    for (std::string_view rest = line; !rest.empty();) {
      const ssize_t count = write(messages, rest.data(), rest.size());
      if (count < 0 && errno != EINTR) _exit(1);
      if (count > 0) rest.remove_prefix(static_cast<std::size_t>(count));
    }
  };
  try {
    work(send);
    send(nullptr);
  } catch (const std::exception& error) {
    send(concat("failed: ", error.what()));
  }
  _exit(0);
}

/// Takes the child's whole lines out of `unread`: emitted objects, and at last null if the work
/// returned, or else why not. Gives true if it came to that last one.
bool take_messages(std::string& unread, Outcome& outcome) {
  for (std::size_t end = 0; (end = unread.find('\n')) != std::string::npos;) {
    const Json message = Json::parse(unread.substr(0, end));
    unread.erase(0, end + 1);
    if (message.is_string()) outcome.failure = text_of(message);
    if (!message.is_object()) return true;
    outcome.fields.update(message);
  }
  return false;
}

std::string describe_death(int wait_status) {
  if (WIFEXITED(wait_status)) return concat("ended with status ", WEXITSTATUS(wait_status));
  return concat("died of signal ", WTERMSIG(wait_status), " (", strsignal(WTERMSIG(wait_status)),
                ")");
}

}  // namespace

ChildRunner::ChildRunner() {
  std::signal(SIGCHLD, SIG_DFL);
  const sigset_t signals = awaited_signals();
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  signals_.reset(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!signals_) throw system_failure("signalfd");
}

void ChildRunner::take_signals() {
  for (signalfd_siginfo info{}; read(signals_.get(), &info, sizeof info) > 0;) {
    if (info.ssi_signo != SIGCHLD) signal_ = static_cast<int>(info.ssi_signo);
  }
}

std::string ChildRunner::interruption() const {
  if (signal_ != 0) return concat("was stopped (", strsignal(signal_), ")");
  return end_.passed() ? concat("was stopped at the limit of ", end_.span().count(), " s") : "";
}

Outcome ChildRunner::run(const std::function<void(const Emit&)>& work, Seconds timeout,
                         Output output) {
  Outcome outcome;
  if (!interruption().empty()) return {outcome.fields, interruption(), {}};
  ChildPipe emitted;
  ChildPipe printed;
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) throw system_failure("fork");
  if (child == 0) be_child(work, parent, emitted.writer.get(), printed.writer.get());
  emitted.writer.reset();
  printed.writer.reset();

  std::string unread;
  bool has_ended = false;
  std::string why_killed;
  int wait_status = 0;
  Deadline deadline = Deadline::after(timeout);
  for (bool is_over = false; !is_over;) {
    std::array<pollfd, 3> watched = {{{signals_.get(), POLLIN, 0},
                                      {emitted.reader.get(), POLLIN, 0},
                                      {printed.reader.get(), POLLIN, 0}}};
    poll(watched.data(), watched.size(), deadline.poll_timeout());
    take_signals();
    is_over = waitpid(child, &wait_status, WNOHANG) != 0;
    const std::string lines = emitted.take();
    unread += lines;
    if (take_messages(unread, outcome)) has_ended = true;
    const std::string text = printed.take();
    if (output == Output::also_shown) std::cerr << text;
    outcome.output += text;
    outcome.output.erase(0, std::max(outcome.output.size(), kKeptOutput) - kKeptOutput);

    if (!why_killed.empty()) {
      is_over = is_over || deadline.passed();
    } else if (!is_over && (!interruption().empty() || (lines.empty() && deadline.passed()))) {
      why_killed = concat("did not answer within ", timeout.count(), " s");
      kill(child, SIGKILL);
      deadline = Deadline::after(kTimeToDie);
    } else if (!lines.empty()) {
      deadline = Deadline::after(timeout);
    }
  }
  if (has_ended) return outcome;
  outcome.failure = why_killed.empty() ? describe_death(wait_status) : why_killed;
  if (!interruption().empty()) outcome.failure = interruption();
  return outcome;
}

}  // namespace warpshmem::doctor
