#include "runtime/base/log.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <climits>
#include <mutex>

#include "runtime/base/error.h"
#include "runtime/base/file_descriptor.h"

namespace warpshmem {
namespace {

struct Log {
  std::mutex mutex;
  LogLevel most_verbose = LogLevel::notice;
  FileDescriptor file;
  std::atomic<int> pe = -1;
};

// Never destroyed: exit handlers and the runtime's threads log while the process ends.
Log& the_log() {
  static auto* const instance = new Log;
  return *instance;
}

std::string expand_file_name(std::string_view pattern) {
  std::string name;
  for (std::size_t i = 0; i < pattern.size(); ++i) {
    const std::string_view pair = pattern.substr(i, 2);
    if (pair == "%h" || pair == "%p") {
      name += pair == "%h" ? host_name() : std::to_string(getpid());
      ++i;
    } else {
      name += pattern[i];
    }
  }
  return name;
}

void write_line(int fd, std::string_view line) {
  while (!line.empty()) {
    const ssize_t written = write(fd, line.data(), line.size());
    if (written < 0 && errno != EINTR) return;
    if (written > 0) line.remove_prefix(static_cast<std::size_t>(written));
  }
}

}  // namespace

void configure_log(LogLevel most_verbose, const std::string& file) {
  FileDescriptor opened;
  if (!file.empty()) {
    const std::string name = expand_file_name(file);
    opened.reset(open(name.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
    if (!opened) {
      throw Error(Status::invalid_value, "NVSHMEM_DEBUG_FILE: ", system_failure(name).what());
    }
  }
  Log& state = the_log();
  const std::lock_guard lock(state.mutex);
  state.most_verbose = most_verbose;
  state.file = std::move(opened);
}

void set_log_pe(int pe) { the_log().pe = pe; }

void log(LogLevel level, std::string_view message) {
  Log& state = the_log();
  const std::lock_guard lock(state.mutex);
  if (level > state.most_verbose) return;
  constexpr std::array labels = {"error", "warning", "note", "info"};
  const int pe = state.pe;
  const std::string line =
      printable(concat("warpshmem ", labels.at(static_cast<std::size_t>(level)), " [",
                       pe < 0 ? "" : concat("PE ", pe, " on "), host_name(), "] ", message)) +
      "\n";
  if (state.file) write_line(state.file.get(), line);
  if (!state.file || level <= LogLevel::warning) write_line(STDERR_FILENO, line);
}

std::string host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

}  // namespace warpshmem
