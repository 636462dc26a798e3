#include "runtime/bootstrap/socket.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#include <mutex>
#include <utility>

#include "runtime/base/error.h"

namespace warpshmem::bootstrap {
namespace {

constexpr int kFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;

// A host that loses power closes nothing, so TCP has to notice its silence.
constexpr int kProbeSeconds = 10;
constexpr int kSilenceMilliseconds = 60'000;

struct OpenSockets {
  /// Held across a fork, and from a descriptor's creation until it is listed.
  std::mutex mutex;
  std::list<int> descriptors;
};

OpenSockets& open_sockets();

void close_all_in_child() {
  for (int& fd : open_sockets().descriptors) {
    if (fd >= 0) ::close(std::exchange(fd, -1));
  }
  open_sockets().mutex.unlock();
}

// Never destroyed: the control thread runs while the process ends.
OpenSockets& open_sockets() {
  static auto* const instance = [] {
    pthread_atfork([] { open_sockets().mutex.lock(); }, [] { open_sockets().mutex.unlock(); },
                   close_all_in_child);
    return new OpenSockets;
  }();
  return *instance;
}

/// Accepted sockets inherit these options from their listener.
void tune_tcp(int fd) {
  const auto set = [fd](int level, int option, int value) {
    setsockopt(fd, level, option, &value, sizeof value);
  };
  set(IPPROTO_TCP, TCP_NODELAY, 1);
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  set(IPPROTO_TCP, TCP_KEEPIDLE, kProbeSeconds);
  set(IPPROTO_TCP, TCP_KEEPINTVL, kProbeSeconds);
  set(IPPROTO_TCP, TCP_USER_TIMEOUT, kSilenceMilliseconds);
}

}  // namespace

Socket& Socket::operator=(Socket&& other) noexcept {
  close();
  slot_.swap(other.slot_);
  return *this;
}

Socket Socket::open(int family) {
  Socket opened;
  OpenSockets& all = open_sockets();
  const std::lock_guard lock(all.mutex);
  const int fd = ::socket(family, SOCK_STREAM | kFlags, 0);
  if (fd < 0) throw system_failure("opening a control socket");
  if (family != AF_UNIX) tune_tcp(fd);
  opened.slot_ = all.descriptors.insert(all.descriptors.end(), fd);
  return opened;
}

Socket Socket::accept() const {
  Socket accepted;
  OpenSockets& all = open_sockets();
  const std::lock_guard lock(all.mutex);
  const int connection = accept4(fd(), nullptr, nullptr, kFlags);
  if (connection >= 0) {
    accepted.slot_ = all.descriptors.insert(all.descriptors.end(), connection);
  } else if (errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ENOBUFS) {
    // Every other error belongs to the one connection, which is gone with it.
    throw system_failure("accepting a control connection");
  }
  return accepted;
}

bool Socket::wait(short events, Deadline deadline) const {
  pollfd watched{fd(), events, 0};
  while (true) {
    const int ready = poll(&watched, 1, deadline.poll_timeout());
    if (ready >= 0) return ready > 0;
    if (errno != EINTR) throw system_failure("poll");
  }
}

void Socket::close() {
  if (!slot_) return;
  OpenSockets& all = open_sockets();
  const std::lock_guard lock(all.mutex);
  if (**slot_ >= 0) ::close(**slot_);
  all.descriptors.erase(*slot_);
  slot_.reset();
}

}  // namespace warpshmem::bootstrap
