// Starting, awaiting and ending child processes. The caller has a single thread.
#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <system_error>
#include <vector>

#include "runtime/base/deadline.h"
#include "runtime/base/file_descriptor.h"

namespace warpshmem::launcher {

/// Changes to the launcher's own environment. An empty optional removes the variable.
using Environment = std::map<std::string, std::optional<std::string>>;

struct Pipe {
  FileDescriptor reader;
  FileDescriptor writer;

  [[nodiscard]] static Pipe open();
};

struct Program {
  std::vector<std::string> command;
  Environment environment;
  int in = -1;  ///< -1 stands for /dev/null
  int out = -1;
  int err = -1;
  pid_t group = 0;  ///< the process group to join; 0 for a new one
};

/// Lets this process hold pipes to many PEs. Programs still start with the user's limit.
void raise_descriptor_limit();

/// Runs `body` in a copy of this process, which exits with its result.
[[nodiscard]] pid_t fork_child(const std::function<int()>& body);

/// The program starts with no signal blocked, and is killed if its parent dies.
/// Throws std::system_error if it cannot be executed.
[[nodiscard]] pid_t spawn(const Program& program);

/// A status from waitpid(2) as a shell gives it.
[[nodiscard]] int exit_status(int wait_status);

/// The child's exit status. At the deadline the child is killed, and nothing is returned.
[[nodiscard]] std::optional<int> await(pid_t child, Deadline deadline);

/// Makes orphaned descendants children of this process, so that none can slip away.
void adopt_orphans();

/// Gives all descendants `grace` to end by themselves, then sends them TERM, and then KILL.
void end_descendants(Seconds grace);

}  // namespace warpshmem::launcher
