// Sockets that never block and that no child process inherits.
#pragma once

#include <sys/socket.h>

#include <list>
#include <optional>

#include "runtime/base/deadline.h"

namespace warpshmem {

/// How often the kernel probes an idle TCP connection. It is the shortest that Linux takes.
inline constexpr std::chrono::seconds kKeepaliveInterval{1};

/// Whether one of the poll(2) `events`, or an error, came before the deadline.
[[nodiscard]] bool wait_for(int fd, short events, Deadline deadline);

/// A stream socket. It is closed in the child of a fork as well as on exec: a copy there would keep
/// the connection open, and so hide this process's death from its peers.
class Socket {
 public:
  Socket() = default;
  Socket(Socket&& other) noexcept { slot_.swap(other.slot_); }
  Socket& operator=(Socket&& other) noexcept;
  ~Socket() { close(); }

  [[nodiscard]] static Socket open(int family);

  /// The next connection to this listening socket; an empty Socket if none waits.
  [[nodiscard]] Socket accept() const;

  [[nodiscard]] int fd() const { return slot_ ? **slot_ : -1; }
  explicit operator bool() const { return fd() >= 0; }

  [[nodiscard]] bool wait(short events, Deadline deadline) const {
    return wait_for(fd(), events, deadline);
  }

  /// Has the kernel probe the other host whenever the connection is idle, and keep the connection
  /// through an outage of this length. False if this is no TCP socket.
  [[nodiscard]] bool keep_alive(Seconds outage) const;

  [[nodiscard]] sockaddr_storage peer_address() const;

  /// For how long the other host has answered nothing though asked repeatedly; otherwise 0. Its
  /// kernel answers, so a process that is busy, stopped or not reading is never silent.
  [[nodiscard]] Seconds silence() const;

  void close();

 private:
  /// The descriptor lives in a list of all sockets, where the fork handler can reach it.
  std::optional<std::list<int>::iterator> slot_;
};

}  // namespace warpshmem
