#include "runtime/net/framed_socket.h"

#include <sys/socket.h>

#include <array>
#include <cstdint>

namespace warpshmem {
namespace {

/// Goes before each message.
using Length = std::uint32_t;

constexpr std::size_t kReadSize = std::size_t{32} << 10;

void append(Bytes& bytes, ByteView more) { bytes.insert(bytes.end(), more.begin(), more.end()); }

}  // namespace

void FramedSocket::send(ByteView message) {
  const auto length = static_cast<Length>(message.size());
  append(output_, std::as_bytes(std::span(&length, 1)));
  append(output_, message);
  flush();
}

void FramedSocket::flush() {
  while (written_ < output_.size()) {
    const ssize_t count =
        ::send(socket_.fd(), &output_[written_], output_.size() - written_, MSG_NOSIGNAL);
    if (count < 0 && errno == EAGAIN) return;
    if (count < 0) break;
    written_ += static_cast<std::size_t>(count);
  }
  output_ = Bytes();
  written_ = 0;
}

bool FramedSocket::receive() {
  std::array<std::byte, kReadSize> buffer;
  const ssize_t count = recv(socket_.fd(), buffer.data(), buffer.size(), 0);
  if (count <= 0) return count < 0 && errno == EAGAIN;
  if (taken_ != 0) {
    input_ = Bytes(input_.begin() + static_cast<std::ptrdiff_t>(taken_), input_.end());
    taken_ = 0;
  }
  append(input_, ByteView(buffer).first(static_cast<std::size_t>(count)));
  return true;
}

std::optional<Bytes> FramedSocket::next() {
  const ByteView rest = ByteView(input_).subspan(taken_);
  if (rest.size() < sizeof(Length)) return std::nullopt;
  const auto length = from_wire<Length>(rest);
  if (length > limit_) throw Error(Status::internal, "a message of ", length, " bytes is too long");
  if (rest.size() - sizeof(Length) < length) return std::nullopt;
  taken_ += sizeof(Length) + length;
  const ByteView message = rest.subspan(sizeof(Length), length);
  return Bytes(message.begin(), message.end());
}

std::optional<Bytes> FramedSocket::await(Deadline deadline) {
  while (true) {
    if (auto message = next()) return message;
    if (!socket_.wait(watch().events, deadline)) return std::nullopt;
    flush();
    if (!receive()) return std::nullopt;
  }
}

pollfd FramedSocket::watch() const {
  return {socket_.fd(), static_cast<short>(flushed() ? POLLIN : POLLIN | POLLOUT), 0};
}

void FramedSocket::close() {
  socket_.close();
  flush();
}

}  // namespace warpshmem
