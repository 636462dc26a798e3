#include "runtime/bootstrap/pmi_wire.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>

#include "runtime/base/parse.h"
#include "runtime/net/socket.h"

namespace warpshmem {
namespace {

constexpr std::string_view kHexDigits = "0123456789abcdef";

template <class... Parts>
Error pmi_failure(const Parts&... parts) {
  return Error(Status::internal, "the launcher's PMI server (PMI_FD) ", parts...);
}

Error pmi_hang_up() {
  return pmi_failure("has hung up: the job is being ended, or an earlier program of this task has ",
                     "used the connection; start each program with a launcher command of its own");
}

}  // namespace

PmiAnswer::PmiAnswer(std::string_view line, std::string_view command) {
  for (std::string_view rest = line; !rest.empty();) {
    const std::string_view word = rest.substr(0, rest.find_first_of(" \t\r"));
    rest.remove_prefix(std::min(word.size() + 1, rest.size()));
    // A word without `=` goes on with the text of a `msg`.
    if (const std::size_t equals = word.find('='); equals != std::string_view::npos) {
      fields_.emplace(word.substr(0, equals), word.substr(equals + 1));
    }
  }
  fields_.emplace("rc", "0");
  if (fields_["cmd"] != command || fields_["rc"] != "0") {
    constexpr std::size_t kLongestQuote = 200;
    throw pmi_failure("answered \"", printable(line.substr(0, kLongestQuote)), "\" where ", command,
                      " was due; try a launcher with PMIx, or call MPI_Init first");
  }
}

const std::string& PmiAnswer::field(const std::string& name) const {
  const auto found = fields_.find(name);
  if (found == fields_.end() || found->second.empty()) {
    throw pmi_failure("left ", name, " out of its ", fields_.at("cmd"));
  }
  return found->second;
}

void PmiAnswer::require_room(const std::string& name, std::string_view text) const {
  const auto found = fields_.find(name);
  const auto limit = found == fields_.end() ? std::nullopt : parse_integer(found->second);
  if (limit && *limit <= std::ssize(text)) {
    throw pmi_failure("has ", name, "=", *limit, " where ", text.size() + 1,
                      " is needed; try a launcher with PMIx, or call MPI_Init first");
  }
}

std::optional<PmiAnswer> PmiConnection::ask(const std::string& request, std::string_view command,
                                            Deadline deadline) const {
  if (!send_line(request + "\n", deadline)) return std::nullopt;
  const std::optional<std::string> line = receive_line(deadline);
  return line ? std::optional(PmiAnswer(*line, command)) : std::nullopt;
}

bool PmiConnection::send_line(std::string_view line, Deadline deadline) const {
  while (!line.empty()) {
    if (!wait_for(socket_.get(), POLLOUT, deadline)) return false;
    const ssize_t count =
        send(socket_.get(), line.data(), line.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count < 0 && errno != EAGAIN) throw pmi_hang_up();
    if (count > 0) line.remove_prefix(static_cast<std::size_t>(count));
  }
  return true;
}

std::optional<std::string> PmiConnection::receive_line(Deadline deadline) const {
  std::array<char, kLongestPmiLine> line{};
  for (std::size_t size = 0; size < line.size();) {
    if (!wait_for(socket_.get(), POLLIN, deadline)) return std::nullopt;
    const ssize_t count = recv(socket_.get(), &line[size], line.size() - size, MSG_DONTWAIT);
    if (count < 0 && errno == EAGAIN) continue;
    if (count <= 0) throw pmi_hang_up();
    size += static_cast<std::size_t>(count);
    const std::size_t end = std::string_view(line.data(), size).find('\n');
    if (end == std::string_view::npos) continue;
    if (end + 1 != size) throw pmi_failure("sent more than one line in answer to one");
    return std::string(line.data(), end);
  }
  throw pmi_failure("sent a line of more than ", kLongestPmiLine, " bytes");
}

std::string to_hex(ByteView bytes) {
  std::string digits;
  for (const std::byte byte : bytes) {
    const auto value = std::to_integer<std::size_t>(byte);
    digits += {kHexDigits[value / 16], kHexDigits[value % 16]};
  }
  return digits;
}

Bytes from_hex(std::string_view digits, std::size_t size) {
  if (digits.size() != 2 * size || digits.find_first_not_of(kHexDigits) != std::string_view::npos) {
    throw pmi_failure("gave a damaged value of ", digits.size(), " characters where ", 2 * size,
                      " hex digits were due");
  }
  Bytes bytes(size);
  for (std::size_t i = 0; i < size; ++i) {
    bytes[i] = static_cast<std::byte>(16 * kHexDigits.find(digits[2 * i]) +
                                      kHexDigits.find(digits[2 * i + 1]));
  }
  return bytes;
}

}  // namespace warpshmem
