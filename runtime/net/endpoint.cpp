#include "runtime/net/endpoint.h"

#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <cstddef>
#include <cstring>

#include "runtime/base/error.h"
#include "runtime/base/token.h"
#include "runtime/net/retry_backoff.h"

namespace warpshmem {
namespace {

/// One attempt repeats its SYN ever more seldom, and gives up after two minutes. A series of short
/// ones gets through soon after an outage of any length.
constexpr Seconds kLongestAttempt{5};

std::string unix_name(std::uint64_t name) { return concat("warpshmem-", std::hex, name); }

/// An address as the socket calls take it.
struct SystemAddress {
  union {
    sockaddr_un local{};
    sockaddr_in v4;
    sockaddr_in6 v6;
    sockaddr any;
  };
  socklen_t length = 0;
};

SystemAddress unix_address(const Address& address) {
  const std::string name = unix_name(address.name);
  SystemAddress result;
  result.local.sun_family = AF_UNIX;
  name.copy(&result.local.sun_path[1], name.size());
  result.length = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + name.size());
  return result;
}

SystemAddress tcp_address(const Address& address) {
  SystemAddress result;
  if (address.ip.family == AF_INET) {
    result.v4 = {AF_INET, htons(address.port), {}, {}};
    std::memcpy(&result.v4.sin_addr, address.ip.bytes.data(), sizeof result.v4.sin_addr);
    result.length = sizeof result.v4;
  } else {
    result.v6 = {AF_INET6, htons(address.port), 0, {}, 0};
    std::memcpy(&result.v6.sin6_addr, address.ip.bytes.data(), sizeof result.v6.sin6_addr);
    result.length = sizeof result.v6;
  }
  return result;
}

/// Fills in the port, if `where` leaves it open.
Socket listen_at(SystemAddress& where, const std::string& description) {
  Socket socket = Socket::open(where.any.sa_family);
  if (bind(socket.fd(), &where.any, where.length) != 0 || listen(socket.fd(), SOMAXCONN) != 0 ||
      getsockname(socket.fd(), &where.any, &where.length) != 0) {
    const int error = errno;
    throw system_failure("listening at " + description, error);
  }
  return socket;
}

/// 0, or the error number.
int connect_socket(const Socket& socket, const SystemAddress& where, Deadline deadline) {
  const RetryBackoff backoff;
  while (connect(socket.fd(), &where.any, where.length) != 0) {
    if (errno == EINPROGRESS) {
      int error = ETIMEDOUT;
      socklen_t length = sizeof error;
      if (socket.wait(POLLOUT, deadline)) {
        getsockopt(socket.fd(), SOL_SOCKET, SO_ERROR, &error, &length);
      }
      return error;
    }
    // EAGAIN is a unix socket whose backlog is full.
    if (errno != EAGAIN) return errno;
    if (deadline.passed()) return ETIMEDOUT;
    backoff.pause();
  }
  return 0;
}

bool is_own(const IpAddress& ip) {
  return std::ranges::any_of(list_interfaces(),
                             [&](const Interface& own) { return own.address == ip; });
}

}  // namespace

std::string Address::text() const {
  return port == 0 ? concat("@", unix_name(name)) : concat(ip.text(), " port ", port);
}

Listener::Listener(std::uint64_t name) {
  address_.name = name;
  SystemAddress where = unix_address(address_);
  sockets_.push_back(listen_at(where, address_.text()));
}

Listener::Listener(const Settings& settings) : Listener(random_word()) {
  const std::optional<IpAddress> ip = choose_address(settings, list_interfaces());
  if (!ip) return;
  address_.ip = *ip;
  SystemAddress where = tcp_address(address_);
  sockets_.push_back(listen_at(where, ip->text()));
  address_.port = ntohs(ip->family == AF_INET ? where.v4.sin_port : where.v6.sin6_port);
}

Socket connect_to(const Address& address, Deadline deadline) {
  Socket socket = Socket::open(AF_UNIX);
  int error = connect_socket(socket, unix_address(address), deadline);
  const bool remote = error == ECONNREFUSED && address.port != 0 && !is_own(address.ip);
  if (remote) {
    const SystemAddress where = tcp_address(address);
    do {
      socket = Socket::open(where.any.sa_family);
      const Deadline attempt = Deadline::after(kLongestAttempt);
      error = connect_socket(socket, where, attempt.is_before(deadline) ? attempt : deadline);
    } while (error == ETIMEDOUT && !deadline.passed());
  }
  if (error == 0) return socket;
  if (error == ECONNREFUSED || error == ECONNRESET) return {};
  throw Error(Status::internal, system_failure("connecting to " + address.text(), error).what(),
              remote ? "; NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME chooses the interface" : "");
}

}  // namespace warpshmem
