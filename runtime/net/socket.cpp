#include "runtime/net/socket.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <mutex>
#include <utility>

#include "runtime/base/descriptor_limit.h"
#include "runtime/base/error.h"

namespace warpshmem {
namespace {

constexpr int kFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;

/// More than one, since other threads open files too.
constexpr int kSpareDescriptors = 16;

/// TCP_RTO_MAX_MS, by number, since the kernel may be newer than its headers.
constexpr int kLongestRetransmissionOption = 44;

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

bool set_option(int fd, int level, int option, int value) {
  return setsockopt(fd, level, option, &value, sizeof value) == 0;
}

}  // namespace

bool wait_for(int fd, short events, Deadline deadline) {
  pollfd watched{fd, events, 0};
  do {
    const int ready = poll(&watched, 1, deadline.poll_timeout());
    if (ready > 0) return true;
    if (ready < 0 && errno != EINTR) throw system_failure("poll");
  } while (!deadline.passed());
  return false;
}

Socket& Socket::operator=(Socket&& other) noexcept {
  close();
  slot_.swap(other.slot_);
  return *this;
}

Socket Socket::open(int family) {
  make_room_for_descriptors(kSpareDescriptors);
  Socket opened;
  OpenSockets& all = open_sockets();
  const std::lock_guard lock(all.mutex);
  const int fd = ::socket(family, SOCK_STREAM | kFlags, 0);
  if (fd < 0) throw system_failure("opening a control socket");
  // Accepted sockets inherit it from their listener.
  if (family != AF_UNIX) set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
  opened.slot_ = all.descriptors.insert(all.descriptors.end(), fd);
  return opened;
}

Socket Socket::accept() const {
  Socket accepted;
  // With no descriptor left, accept(2) fails even if nobody waits.
  if (!wait(POLLIN, Deadline::after(Seconds(0)))) return accepted;
  make_room_for_descriptors(kSpareDescriptors);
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

bool Socket::keep_alive(Seconds outage) const {
  constexpr auto kSeconds = static_cast<int>(kKeepaliveInterval.count());
  // Linux 6.15 and later can bound the back-off, so that init goes on soon after an outage. It
  // gives up after 15 tries that find no route, and those must outlast the outage.
  const double backoff = std::clamp(outage.count() / 6, 1.0, 120.0);
  set_option(fd(), IPPROTO_TCP, kLongestRetransmissionOption, static_cast<int>(1000 * backoff));
  return set_option(fd(), IPPROTO_TCP, TCP_USER_TIMEOUT, INT_MAX) &&
         set_option(fd(), IPPROTO_TCP, TCP_KEEPIDLE, kSeconds) &&
         set_option(fd(), IPPROTO_TCP, TCP_KEEPINTVL, kSeconds) &&
         set_option(fd(), SOL_SOCKET, SO_KEEPALIVE, 1);
}

sockaddr_storage Socket::peer_address() const {
  sockaddr_storage address{};
  socklen_t length = sizeof address;
  getpeername(fd(), reinterpret_cast<sockaddr*>(&address), &length);
  return address;
}

// A short TCP_USER_TIMEOUT would not do: it also ends a connection whose reader is stopped with a
// full buffer, and it starts anew with the first message that is sent into the silence.
Seconds Socket::silence() const {
  tcp_info state{};
  socklen_t length = sizeof state;
  if (getsockopt(fd(), IPPROTO_TCP, TCP_INFO, &state, &length) != 0) return {};
  // The answer to the latest question may be on its way.
  if (state.tcpi_probes + state.tcpi_retransmits < 2) return {};
  return std::chrono::milliseconds(std::min(state.tcpi_last_ack_recv, state.tcpi_last_data_recv));
}

void Socket::close() {
  if (!slot_) return;
  OpenSockets& all = open_sockets();
  const std::lock_guard lock(all.mutex);
  if (**slot_ >= 0) ::close(**slot_);
  all.descriptors.erase(*slot_);
  slot_.reset();
}

}  // namespace warpshmem
