#include "tools/run/supervisor.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <array>
#include <cstring>
#include <iomanip>

#include "runtime/base/error.h"
#include "runtime/base/token.h"
#include "tools/run/report.h"

namespace warpshmem::launcher {
namespace {

constexpr Seconds kGraceAfterFailure{2};  // for the survivors to print what they saw
constexpr Seconds kGraceAfterSignal{5};   // for the program's own handlers
constexpr Seconds kGraceForStrays{0.5};   // for a filter behind a PE to flush

std::string random_job_name() {
  std::string name;
  for (int i = 0; i < 3; ++i) {
    name += concat(std::hex, std::setfill('0'), std::setw(16), random_word());
  }
  return name;
}

FileDescriptor watch_children() {
  sigset_t child_ended;
  sigemptyset(&child_ended);
  sigaddset(&child_ended, SIGCHLD);
  FileDescriptor events(signalfd(-1, &child_ended, SFD_CLOEXEC));
  if (!events) throw system_failure("signalfd");
  return events;
}

class Supervisor {
 public:
  explicit Supervisor(Job job) : job_(std::move(job)) {}

  int run() {
    adopt_orphans();
    start_pes();
    while (!running_.empty() && !deadline_.passed()) handle_events();
    if (!running_.empty()) {
      std::vector<int> pes;
      pes.reserve(running_.size());
      for (const auto& [pid, pe] : running_) pes.push_back(pe);
      report("ending ", name_pes(pes));
      if (status_ == 0) status_ = 128 + ending_signal_;
    }
    if (status_ == 0 && !has_survivor_) status_ = status_of_killed_;
    end_descendants(running_.empty() ? kGraceForStrays : Seconds(0));
    if (is_orphaned_) report_orphaning();
    return status_;
  }

 private:
  void start_pes() {
    const std::vector<Outlet> outlets = std::move(job_.outlets);
    Environment variables = job_.environment;
    variables["WARPSHMEM_SIZE"] = std::to_string(outlets.size());
    variables["WARPSHMEM_JOB"] = random_job_name();
    try {
      for (int pe = 0; const Outlet& outlet : outlets) {
        variables["WARPSHMEM_RANK"] = std::to_string(pe);
        const pid_t pid = spawn({job_.command, variables, pe == 0 ? STDIN_FILENO : -1,
                                 outlet.out.get(), outlet.error_stream(), job_.group});
        running_[pid] = pe++;
      }
    } catch (const std::system_error& error) {
      const bool missing = error.code() == std::errc::no_such_file_or_directory;
      const std::string& name = job_.command[0];
      const bool here = missing && name.find('/') == name.npos && access(name.c_str(), X_OK) == 0;
      report(error.what(), here ? concat("; did you mean ./", name, "?") : "");
      status_ = missing ? 127 : 126;
      end_within(Seconds(0));
    }
  }

  void handle_events() {
    std::array<pollfd, 2> watched = {
        {{job_.lifeline.get(), POLLIN, 0}, {child_events_.get(), POLLIN, 0}}};
    if (poll(watched.data(), watched.size(), deadline_.poll_timeout()) < 0 && errno != EINTR) {
      throw system_failure("poll");
    }
    if (watched[0].revents != 0) take_signal();
    if (watched[1].revents != 0) reap();
  }

  void take_signal() {
    ForwardedSignal forwarded;
    if (read(job_.lifeline.get(), &forwarded, sizeof forwarded) != sizeof forwarded) {
      deadline_ = Deadline::after(Seconds(0));
      is_orphaned_ = true;
      return;
    }
    if (!forwarded.reached_pes) {
      for (const auto& [pid, pe] : running_) kill(pid, forwarded.signal);
    }
    if (forwarded.ends_job()) {
      ending_signal_ = forwarded.signal;
      end_within(kGraceAfterSignal);
    }
  }

  // Neither a full pipe nor the terminal may hold up the end of the MPS daemon.
  void report_orphaning() const {
    pollfd user = {job_.users_stderr.get(), POLLOUT, 0};
    if (poll(&user, 1, 0) <= 0) return;
    std::signal(SIGTTOU, SIG_IGN);
    dup2(user.fd, STDERR_FILENO);
    report("the launcher was killed, so its PEs have been ended");
  }

  // Pending signals merge into the earliest, which names the child that ended first. waitpid(-1)
  // would go by age, and blame a survivor for the failure that it merely followed.
  void reap() {
    signalfd_siginfo first{};
    if (read(child_events_.get(), &first, sizeof first) < 0) throw system_failure("signalfd");
    reap_one(static_cast<pid_t>(first.ssi_pid));
    while (reap_one(-1)) {
    }
  }

  bool reap_one(pid_t which) {
    int wait_status = 0;
    const pid_t pid = waitpid(which, &wait_status, WNOHANG);
    const auto ended = running_.extract(pid);
    if (!ended) return pid > 0;
    if (exit_status(wait_status) == 0) {
      has_survivor_ = true;
    } else if (status_ == 0 || job_.keeps_going) {
      fail(ended.mapped(), wait_status);
    }
    return true;
  }

  void fail(int pe, int wait_status) {
    int& first = job_.keeps_going && WIFSIGNALED(wait_status) ? status_of_killed_ : status_;
    if (first == 0) first = exit_status(wait_status);
    if (!job_.keeps_going) end_within(kGraceAfterFailure);
    if (WIFEXITED(wait_status)) {
      report("PE ", pe, " exited with status ", exit_status(wait_status));
    } else if (const int signal = WTERMSIG(wait_status); !users_doing(signal)) {
      report("PE ", pe, " was killed by signal ", signal, " (", strsignal(signal), ")");
    }
  }

  // Ctrl-C and `| head` need no comment, nor does a signal that we passed on.
  [[nodiscard]] bool users_doing(int signal) const {
    return signal == SIGINT || signal == SIGPIPE || signal == ending_signal_;
  }

  void end_within(Seconds grace) {
    if (deadline_.is_never()) deadline_ = Deadline::after(grace);
  }

  Job job_;
  FileDescriptor child_events_ = watch_children();
  std::map<pid_t, int> running_;  ///< the PE of each process
  Deadline deadline_ = Deadline::never();
  int ending_signal_ = 0;
  int status_ = 0;
  int status_of_killed_ = 0;  ///< of the first PE whose death the others were left to survive
  bool has_survivor_ = false;
  bool is_orphaned_ = false;
};

}  // namespace

int supervise(Job job) { return Supervisor(std::move(job)).run(); }

}  // namespace warpshmem::launcher
