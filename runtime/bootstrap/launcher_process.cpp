#include "runtime/bootstrap/launcher_process.h"

#include <fcntl.h>
#include <poll.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <vector>

#include "runtime/base/text.h"

namespace warpshmem {
namespace {

struct TaskVariable {
  const char* name;
  bool gives_ranks;
};
constexpr std::array<TaskVariable, 5> kTaskVariables{{{"WARPSHMEM_JOB", true},
                                                      {"PMIX_NAMESPACE", true},
                                                      {"PMI_FD", true},
                                                      {"TORCHELASTIC_RUN_ID", false},
                                                      {"SLURM_STEP_ID", false}}};

/// Variables that come from one of these have been set by hand.
constexpr std::array<std::string_view, 9> kShells = {"sh",  "bash", "dash", "ash", "zsh",
                                                     "ksh", "csh",  "tcsh", "fish"};

struct ProcessStatus {
  std::string name;
  std::string parent;
};

/// The descriptor stays with the process, also if its id is used again.
FileDescriptor open_status(const std::string& process) {
  return FileDescriptor(open(concat("/proc/", process, "/stat").c_str(), O_RDONLY | O_CLOEXEC));
}

/// Nothing if the process has ended. The file starts "PID (NAME) STATE PARENT".
std::optional<ProcessStatus> read_status(const FileDescriptor& file) {
  std::array<char, 128> start{};
  if (pread(file.get(), start.data(), start.size() - 1, 0) <= 0) return std::nullopt;
  const std::string text = start.data();
  const std::size_t name_start = text.find('(') + 1;
  const std::size_t name_end = text.rfind(')');
  ProcessStatus status = {text.substr(name_start, name_end - name_start), {}};
  char state = 0;
  std::istringstream(text.substr(name_end + 1)) >> state >> status.parent;
  return state == 'Z' || state == 'X' ? std::nullopt : std::optional(status);
}

/// This process, then its ancestors.
std::vector<std::string> lineage() {
  std::vector<std::string> processes = {"self"};
  while (const auto status = read_status(open_status(processes.back()))) {
    if (status->parent == "0") break;
    processes.push_back(status->parent);
  }
  return processes;
}

bool was_started_with(const std::string& process, const std::string& assignment) {
  std::ifstream variables(concat("/proc/", process, "/environ"));
  for (std::string entry; std::getline(variables, entry, '\0');) {
    if (entry == assignment) return true;
  }
  return false;
}

}  // namespace

std::optional<LauncherProcess> LauncherProcess::find(bool asks_launcher) {
  const std::vector<std::string> processes = lineage();
  std::size_t task = processes.size();
  bool depends = false;
  for (const auto& [name, gives_ranks] : kTaskVariables) {
    const char* const value = std::getenv(name);
    if (value == nullptr) continue;
    std::size_t holders = processes.size();
    while (holders > 0 && !was_started_with(processes[holders - 1], concat(name, "=", value))) {
      --holders;
    }
    if (holders == 0 || holders - 1 >= task) continue;
    task = holders - 1;
    depends = gives_ranks && asks_launcher;
  }
  if (task + 1 >= processes.size()) return std::nullopt;

  const std::string& process = processes[task + 1];
  LauncherProcess launcher;
  launcher.status_ = open_status(process);
  const std::optional<ProcessStatus> status = read_status(launcher.status_);
  if (!status || std::ranges::count(kShells, status->name) != 0) return std::nullopt;
  launcher.name_ = concat(status->name, " (process ", process, ")");
  if (!depends) launcher.task_status_ = open_status(processes[task]);
  if (!depends && !launcher.task_status_) return std::nullopt;
  launcher.stderr_.reset(open(concat("/proc/", process, "/fd/2").c_str(), O_PATH | O_CLOEXEC));
  return launcher;
}

// A launcher that ends in good order has first seen its task end, so the task is read second.
bool LauncherProcess::has_abandoned_us() const {
  return !read_status(status_) && (!task_status_ || read_status(task_status_));
}

void LauncherProcess::inherit_stderr() const {
  pollfd own = {STDERR_FILENO, 0, 0};
  if (!stderr_ || poll(&own, 1, 0) <= 0) return;
  const FileDescriptor inherited(open(concat("/proc/self/fd/", stderr_.get()).c_str(),
                                      O_WRONLY | O_APPEND | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  if (inherited) dup2(inherited.get(), STDERR_FILENO);
}

}  // namespace warpshmem
