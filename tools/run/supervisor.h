// The life of a job, from its first PE to its last stray process.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <string>
#include <vector>

#include "tools/run/process.h"
#include "tools/run/relay.h"

namespace warpshmem::launcher {

/// A signal that the launcher received. These travel through `Job::lifeline`.
struct ForwardedSignal {
  int signal = 0;
  bool reached_pes = false;  ///< the terminal sent it to the whole process group

  [[nodiscard]] bool ends_job() const { return signal != SIGUSR1 && signal != SIGUSR2; }
};

struct Job {
  std::vector<std::string> command;
  Environment environment;
  std::vector<Outlet> outlets;  ///< one for each PE
  pid_t group = 0;              ///< the launcher's, so that the shell's job control covers the PEs
  FileDescriptor lifeline;      ///< reaches its end when the launcher dies
  FileDescriptor users_stderr;  ///< for when nothing relays our own any more
  bool keeps_going = false;     ///< a PE's failure ends no other
};

/// Returns the job's exit status once this process has no descendant left. SIGCHLD must be blocked.
[[nodiscard]] int supervise(Job job);

}  // namespace warpshmem::launcher
