// The wire protocol of PMI-1: a line of `name=value` words goes out, and one comes back.
#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "runtime/base/deadline.h"
#include "runtime/base/file_descriptor.h"
#include "runtime/base/wire.h"

namespace warpshmem {

/// The longest line that a launcher may send, with its newline.
inline constexpr std::size_t kLongestPmiLine = 2048;

class PmiAnswer {
 public:
  /// Throws unless `line` is the answer `command` and reports success. Launchers differ in the
  /// order of the words, and may leave `rc` out.
  PmiAnswer(std::string_view line, std::string_view command);

  /// Throws if the answer lacks it.
  [[nodiscard]] const std::string& field(const std::string& name) const;

  /// For the answer `maxes`: throws if the store would cut `text`, whose limit is the field `name`.
  /// A limit counts the closing zero, and may be left out.
  void require_room(const std::string& name, std::string_view text) const;

 private:
  std::map<std::string, std::string> fields_;
};

/// The program's MPI may use the socket after us, so its flags stay as they are.
class PmiConnection {
 public:
  explicit PmiConnection(FileDescriptor socket) : socket_(std::move(socket)) {}

  /// Nothing if the deadline passes first. Throws if the launcher hangs up or answers amiss.
  [[nodiscard]] std::optional<PmiAnswer> ask(const std::string& request, std::string_view command,
                                             Deadline deadline) const;

 private:
  [[nodiscard]] bool send_line(std::string_view line, Deadline deadline) const;
  [[nodiscard]] std::optional<std::string> receive_line(Deadline deadline) const;

  FileDescriptor socket_;
};

/// A value can hold no space, `=` or newline, so bytes travel as hex digits.
[[nodiscard]] std::string to_hex(ByteView bytes);
/// Throws unless `digits` spell exactly `size` bytes: hydra cuts long values in silence.
[[nodiscard]] Bytes from_hex(std::string_view digits, std::size_t size);

}  // namespace warpshmem
