// Where a PE can be reached: an abstract unix socket for its own machine, TCP for the others.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "runtime/base/deadline.h"
#include "runtime/base/settings.h"
#include "runtime/net/interfaces.h"
#include "runtime/net/socket.h"

namespace warpshmem {

struct Address {
  std::uint64_t name = 0;  ///< random; names the unix socket
  IpAddress ip;
  std::uint16_t port = 0;  ///< 0 without TCP
  std::uint32_t unused = 0;

  [[nodiscard]] std::string text() const;
};
static_assert(std::has_unique_object_representations_v<Address>, "it travels as bytes");

class Listener {
 public:
  /// For this machine alone.
  explicit Listener(std::uint64_t name);
  /// Under a random name, and on the interface that the settings choose.
  explicit Listener(const Settings& settings);

  [[nodiscard]] const Address& address() const { return address_; }
  [[nodiscard]] const std::vector<Socket>& sockets() const { return sockets_; }

 private:
  Address address_;
  std::vector<Socket> sockets_;
};

/// An empty Socket if nobody listens at the address. Whether it is on this machine is found by
/// trying its unix socket, so host names play no part.
[[nodiscard]] Socket connect_to(const Address& address, Deadline deadline);

}  // namespace warpshmem
