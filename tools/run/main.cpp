// warpshmem-run starts the PEs of a job on one machine. It is three processes:
//
//   launcher      the one that the user sees: relays output, and passes on signals
//    `- keeper     owns the MPS daemon
//        `- supervisor   owns the PEs and whatever they start
//
// The lower two live in a process group of their own and never wait for the user's terminal or
// pipe, so they clean up whether the launcher is blocked, interrupted or killed. They are two so
// that every client is gone before the daemon is told to quit.
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <future>
#include <iostream>

#include "runtime/base/error.h"
#include "tools/run/mps.h"
#include "tools/run/options.h"
#include "tools/run/relay.h"
#include "tools/run/report.h"
#include "tools/run/supervisor.h"

namespace warpshmem::launcher {
namespace {

constexpr int kUsageMistake = 2;
constexpr Seconds kReaderTimeout{1};

// A closed standard stream would lend its number to one of our pipes.
void open_standard_streams() {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0) throw system_failure("/dev/null");
  }
}

// Blocks and returns the signals to wait for. One that is ignored, as under nohup, stays so.
sigset_t take_over_signals() {
  sigset_t awaited;
  sigemptyset(&awaited);
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2}) {
    struct sigaction action{};
    sigaction(signal, nullptr, &action);
    if (action.sa_handler != SIG_IGN) sigaddset(&awaited, signal);
  }
  std::signal(SIGCHLD, SIG_DFL);
  sigaddset(&awaited, SIGCHLD);
  sigset_t blocked = awaited;
  sigaddset(&blocked, SIGPIPE);
  sigprocmask(SIG_BLOCK, &blocked, nullptr);
  return awaited;
}

int keep(Job job, bool use_mps, const Outlet& messages) {
  setpgid(0, 0);
  prctl(PR_SET_NAME, "warpshmem-keep");  // spared by whoever kills warpshmem-run by name
  dup2(messages.out.get(), STDOUT_FILENO);
  dup2(messages.error_stream(), STDERR_FILENO);
  adopt_orphans();

  std::optional<Mps> mps;
  if (use_mps) job.environment = mps.emplace(static_cast<int>(job.outlets.size())).pe_environment();
  const pid_t supervisor = fork_child([&] { return supervise(std::move(job)); });
  job = {};
  const int status = await(supervisor, Deadline::never()).value_or(kLauncherFailed);
  mps.reset();
  end_descendants(Seconds(0));
  return status;
}

pid_t start_keeper(const Options& options, Relay& relay, Pipe& lifeline) {
  Job job = {options.command,
             {},
             {},
             getpgrp(),
             std::move(lifeline.reader),
             FileDescriptor(fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0)),
             options.keeps_going};
  for (int pe = 0; pe < options.pes; ++pe) job.outlets.push_back(relay.add_writer());
  const Outlet messages = relay.add_writer();
  return fork_child([&] {
    relay.close();
    lifeline.writer.reset();
    return keep(std::move(job), options.use_mps, messages);
  });
}

struct JobExit {
  int status = 0;
  int signal = 0;  ///< the one by which the user ended the job, if any
};

JobExit forward_signals(const sigset_t& awaited, pid_t keeper, const FileDescriptor& lifeline) {
  int ending_signal = 0;
  int wait_status = 0;
  while (waitpid(keeper, &wait_status, WNOHANG) == 0) {
    siginfo_t info{};
    const int signal = sigwaitinfo(&awaited, &info);
    if (signal < 0 || signal == SIGCHLD) continue;
    const ForwardedSignal forwarded = {signal, info.si_code == SI_KERNEL && signal != SIGHUP};
    if (forwarded.ends_job()) ending_signal = signal;
    // This fails only when no PE is left to tell.
    [[maybe_unused]] const ssize_t sent = write(lifeline.get(), &forwarded, sizeof forwarded);
  }
  return {exit_status(wait_status), ending_signal};
}

int launch(const Options& options) {
  open_standard_streams();
  raise_descriptor_limit();
  const sigset_t awaited = take_over_signals();
  Relay relay;
  Pipe lifeline = Pipe::open();
  const pid_t keeper = start_keeper(options, relay, lifeline);

  std::future<bool> relayed = std::async(std::launch::async, [&] { return relay.run(); });
  const JobExit outcome = forward_signals(awaited, keeper, lifeline.writer);
  lifeline.writer.reset();

  // Nothing is left to clean up, so a signal may now cut short the wait for a slow reader.
  pthread_sigmask(SIG_UNBLOCK, &awaited, nullptr);
  if (outcome.signal != 0 && relayed.wait_for(kReaderTimeout) != std::future_status::ready) {
    _exit(128 + outcome.signal);
  }
  const bool complete = relayed.get();
  // A shell leaves a loop only if its command died of the interrupt.
  if (outcome.signal == SIGINT && outcome.status == 128 + SIGINT) std::raise(SIGINT);
  return outcome.status == 0 && !complete ? kLauncherFailed : outcome.status;
}

}  // namespace
}  // namespace warpshmem::launcher

int main(int argc, char** argv) {
  using namespace warpshmem;
  try {
    const launcher::Options options = launcher::parse_options({argv + 1, argv + argc});
    std::cout << options.answer;
    return options.answer.empty() ? launcher::launch(options) : 0;
  } catch (const std::exception& failure) {
    const auto* error = dynamic_cast<const Error*>(&failure);
    const bool mistake = error != nullptr && error->status() == Status::invalid_value;
    launcher::report(failure.what(), mistake ? " (see warpshmem-run --help)" : "");
    return mistake ? launcher::kUsageMistake : launcher::kLauncherFailed;
  }
}
