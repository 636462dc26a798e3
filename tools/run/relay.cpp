#include "tools/run/relay.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <termios.h>

#include <algorithm>
#include <optional>
#include <string_view>

#include "runtime/base/error.h"
#include "tools/run/process.h"
#include "tools/run/report.h"

namespace warpshmem::launcher {
namespace {

constexpr std::size_t kLongestHeldLine = std::size_t{1} << 20;
constexpr std::size_t kPipeCapacity = std::size_t{1} << 16;
// On a terminal, an unfinished line that is followed by this much silence is taken for a prompt.
constexpr int kPromptMilliseconds = 100;

bool same_file(int first, int second) {
  struct stat one{};
  struct stat other{};
  return fstat(first, &one) == 0 && fstat(second, &other) == 0 && one.st_dev == other.st_dev &&
         one.st_ino == other.st_ino;
}

// A pseudo-terminal of the size of `model` that passes bytes unchanged.
std::optional<Pipe> open_terminal_like(int model) {
  constexpr int kFlags = O_RDWR | O_NOCTTY | O_CLOEXEC;
  FileDescriptor reader(posix_openpt(kFlags));
  if (!reader || unlockpt(reader.get()) != 0) return std::nullopt;
  FileDescriptor writer(ioctl(reader.get(), TIOCGPTPEER, kFlags));
  termios mode{};
  if (!writer || tcgetattr(writer.get(), &mode) != 0) return std::nullopt;
  cfmakeraw(&mode);
  tcsetattr(writer.get(), TCSANOW, &mode);
  winsize size{};
  if (ioctl(model, TIOCGWINSZ, &size) == 0) ioctl(writer.get(), TIOCSWINSZ, &size);
  return Pipe{std::move(reader), std::move(writer)};
}

// Returns 0 or an errno. The descriptor is the user's, and may be non-blocking.
int write_all(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(fd, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(static_cast<std::size_t>(written));
    } else if (errno == EAGAIN) {
      pollfd writable = {fd, POLLOUT, 0};
      poll(&writable, 1, -1);
    } else if (errno != EINTR) {
      return errno;
    }
  }
  return 0;
}

}  // namespace

Relay::Relay()
    : sinks_{{{STDOUT_FILENO, isatty(STDOUT_FILENO) == 1},
              {STDERR_FILENO, isatty(STDERR_FILENO) == 1}}},
      one_destination_(same_file(STDOUT_FILENO, STDERR_FILENO)) {}

Outlet Relay::add_writer() {
  return {add_source(sinks_[0]), one_destination_ ? FileDescriptor() : add_source(sinks_[1])};
}

FileDescriptor Relay::add_source(Sink& sink) {
  auto terminal = sink.terminal ? open_terminal_like(sink.fd) : std::nullopt;
  Pipe pipe = terminal ? std::move(*terminal) : Pipe::open();
  sources_.push_back({std::move(pipe.reader), &sink, ""});
  return std::move(pipe.writer);
}

bool Relay::run() {
  std::vector<pollfd> watched(sources_.size());
  while (true) {
    std::ranges::transform(sources_, watched.begin(), [](const Source& source) {
      return pollfd{source.reader.get(), POLLIN, 0};
    });
    const bool over = !sources_.back().reader;
    const int ready = poll(watched.data(), watched.size(), over ? 0 : poll_timeout());
    if (ready < 0 && errno != EINTR) throw system_failure("poll");
    for (std::size_t i = 0; i < sources_.size(); ++i) {
      Source& source = sources_[i];
      if (watched[i].revents != 0) take_from(source);
      if (ready == 0 && (over || source.sink->terminal)) pass_on(source, source.held.size());
    }
    if (ready == 0 && over) return !lost_output_;
  }
}

int Relay::poll_timeout() const {
  const bool prompting = std::ranges::any_of(
      sources_, [](const Source& source) { return source.sink->terminal && !source.held.empty(); });
  return prompting ? kPromptMilliseconds : -1;
}

void Relay::take_from(Source& source) {
  std::array<char, kPipeCapacity> buffer;
  const ssize_t count = read(source.reader.get(), buffer.data(), buffer.size());
  if (count <= 0) {  // a terminal gives EIO at its end
    source.reader.reset();
    pass_on(source, source.held.size());
    return;
  }
  source.held.append(buffer.data(), static_cast<std::size_t>(count));
  const std::size_t last_newline = source.held.rfind('\n');
  if (last_newline != std::string::npos) pass_on(source, last_newline + 1);
  if (source.held.size() > kLongestHeldLine) pass_on(source, source.held.size());
}

void Relay::pass_on(Source& source, std::size_t bytes) {
  if (bytes == 0) return;
  Sink& sink = *source.sink;
  const bool interrupts = sink.mid_line != nullptr && sink.mid_line != &source;
  const std::string text = std::string(interrupts ? "\n" : "").append(source.held, 0, bytes);
  source.held.erase(0, bytes);
  sink.mid_line = text.ends_with('\n') ? nullptr : &source;

  const int error = write_all(sink.fd, text);
  if (error == 0) return;
  // The writer meets a closed pipe, as it would with no relay in between. The last source stays
  // open, since its end is the end of the relay.
  if (&source != &sources_.back()) source.reader.reset();
  if (error != EPIPE && !std::exchange(lost_output_, true)) {
    report(system_failure("cannot pass on the output", error).what());
  }
}

}  // namespace warpshmem::launcher
