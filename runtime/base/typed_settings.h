// Settings as the user wrote them: in the environment, and in NVSHMEM's configuration files.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace warpshmem {

struct TypedSettings {
  struct Entry {
    std::string text;    ///< stripped; empty counts as unset
    std::string origin;  ///< "FILE:LINE: ", to begin a message with; empty for the environment
  };

  /// Null if `name` is unset.
  [[nodiscard]] const Entry* find(std::string_view name) const;

  /// Lets the lines of a file, each NAME=VALUE, override what is there.
  void add_lines(std::string_view lines, std::string_view path);

  /// Those whose names begin somewhat like ours.
  std::map<std::string, Entry, std::less<>> entries;
  std::vector<std::string> warnings;  ///< of the lines and files that were passed over
  std::vector<std::string> problems;  ///< with files that must not be passed over
};

/// The environment, /etc/nvshmem.conf, ~/.nvshmem.conf, and the file that NVSHMEM_CONF_FILE names.
/// As in NVSHMEM, each overrides those before it.
[[nodiscard]] TypedSettings read_typed_settings();

}  // namespace warpshmem
