// A connection that carries whole messages and never blocks.
#pragma once

#include <poll.h>

#include <cstddef>
#include <optional>
#include <string>

#include "runtime/base/wire.h"
#include "runtime/net/socket.h"

namespace warpshmem {

class FramedSocket {
 public:
  /// `limit` is the longest message that the other end may send.
  FramedSocket(Socket socket, std::size_t limit) : socket_(std::move(socket)), limit_(limit) {}

  /// Records who the other end has proved to be, such as "PE 3 on node7".
  void identify(int pe, std::string peer, std::size_t limit) {
    pe_ = pe;
    peer_ = std::move(peer);
    limit_ = limit;
  }
  [[nodiscard]] int pe() const { return pe_; }
  [[nodiscard]] const std::string& peer() const { return peer_; }

  /// Writes what the socket takes and queues the rest. A broken connection shows only in receive(),
  /// after the peer's last words.
  void send(ByteView message);
  void flush();
  [[nodiscard]] bool flushed() const { return output_.empty(); }

  /// Reads once. False when the connection has closed and nothing more will come.
  [[nodiscard]] bool receive();
  /// The next whole message among those received. Throws if it exceeds the limit.
  [[nodiscard]] std::optional<Bytes> next();

  /// Waits for a message. Nothing if the connection closes or the deadline passes first.
  [[nodiscard]] std::optional<Bytes> await(Deadline deadline);

  [[nodiscard]] const Socket& socket() const { return socket_; }
  [[nodiscard]] pollfd watch() const;
  [[nodiscard]] bool is_open() const { return static_cast<bool>(socket_); }
  void close();

 private:
  Socket socket_;
  std::size_t limit_;
  int pe_ = kNoPe;
  std::string peer_;
  Bytes input_;
  std::size_t taken_ = 0;  ///< bytes of input_ that next() has given out
  Bytes output_;
  std::size_t written_ = 0;  ///< bytes of output_ that the socket has taken
};

}  // namespace warpshmem
