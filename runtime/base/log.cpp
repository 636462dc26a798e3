#include "runtime/base/log.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <climits>
#include <mutex>

#include "runtime/base/file_descriptor.h"

namespace warpshmem {
namespace {

struct Log {
  std::mutex mutex;
  LogLevel most_verbose = LogLevel::notice;
  unsigned topics = ~0U;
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

bool is_wanted(const Log& state, LogLevel level, Topic topic) {
  if (level == LogLevel::notice) return true;
  const bool is_chosen = (state.topics >> static_cast<unsigned>(topic) & 1) != 0;
  return level <= state.most_verbose && (level != LogLevel::info || is_chosen);
}

void emit(LogLevel level, Topic topic, std::string_view message, std::string_view details = {}) {
  Log& state = the_log();
  const std::lock_guard lock(state.mutex);
  if (!is_wanted(state, level, topic)) return;
  constexpr std::array labels = {"error", "warning", "note", "info"};
  const int pe = state.pe;
  std::string text =
      printable(concat("warpshmem ", labels.at(static_cast<std::size_t>(level)), " [",
                       pe < 0 ? "" : concat("PE ", pe, " on "), host_name(), "] ", message)) +
      "\n";
  std::istringstream lines{std::string(details)};
  for (std::string line; std::getline(lines, line);) text += "    " + printable(line) + "\n";
  if (state.file) write_line(state.file.get(), text);
  if (!state.file || level <= LogLevel::warning) write_line(STDERR_FILENO, text);
}

/// A message begins with its cause and ends with its remedy, so the middle goes.
std::string abridged(std::string_view message) {
  constexpr std::size_t kHead = 600;
  constexpr std::size_t kTail = 300;
  constexpr std::string_view kGap = " [...] ";
  if (message.size() <= kHead + kGap.size() + kTail) return std::string(message);
  return concat(message.substr(0, kHead), kGap, message.substr(message.size() - kTail));
}

}  // namespace

void configure_log(LogLevel most_verbose, const std::string& file, unsigned topics) {
  FileDescriptor opened;
  if (!file.empty()) {
    const std::string name = expand_file_name(file);
    opened.reset(open(name.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
    if (!opened) {
      throw Error(Status::invalid_value, "NVSHMEM_DEBUG_FILE: ", system_failure(name).what(),
                  "; name a file in a folder that every host can write to");
    }
  }
  Log& state = the_log();
  const std::lock_guard lock(state.mutex);
  state.most_verbose = most_verbose;
  state.topics = topics;
  state.file = std::move(opened);
}

void set_log_pe(int pe) { the_log().pe = pe; }

int log_pe() { return the_log().pe; }

void log(LogLevel level, std::string_view message) { emit(level, Topic::init, message); }

void log(Topic topic, std::string_view message) { emit(LogLevel::info, topic, message); }

void log_error(const Error& error) {
  if (error.is_reported_by(log_pe())) {
    emit(LogLevel::error, Topic::init, error.what(), error.details());
  } else {
    emit(LogLevel::error, Topic::init, abridged(error.what()));
  }
}

std::string host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

}  // namespace warpshmem
