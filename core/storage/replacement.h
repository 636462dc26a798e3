// A new file that takes an old one's name only when it is whole.
#pragma once

#include <filesystem>
#include <optional>

#include "core/storage/file.h"
#include "runtime/base/undo.h"

namespace warpshmem::storage {

/// The absolute path that a write to `path` reaches, past symbolic links. It need not exist. An
/// open file that has no name keeps the path of its descriptor.
[[nodiscard]] std::filesystem::path final_path(const std::string& path);

/// Unless it is committed, the temporary file goes with the object.
class Replacement {
 public:
  /// Makes the temporary file beside the old one, with room for `bytes` after the header.
  Replacement(const std::string& path, std::string header, std::uint64_t bytes);

  [[nodiscard]] File& file() { return *file_; }
  [[nodiscard]] const std::filesystem::path& temporary() const { return temporary_; }

  /// Syncs and renames. Whoever else wrote to the temporary file must have synced it.
  void commit();

 private:
  void reserve(std::uint64_t bytes);
  void inherit_rights() const;

  std::filesystem::path target_;
  std::filesystem::path temporary_;
  std::optional<struct stat> old_;
  Undo removal_;
  std::optional<File> file_;  ///< closed before the removal, which NFS would otherwise put off
};

}  // namespace warpshmem::storage
