// What a file lies on, and how much of it the kernel has in memory.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "core/storage/file.h"

namespace warpshmem::storage {

struct FileSystem {
  /// Such as "Lustre" or "ext4 on nvme0n1".
  std::string name;
  bool is_memory = false;
  /// The bits of cuFile's driver status, any of which gives it a direct path. 0 if it has none.
  unsigned cufile_paths = 0;
};

/// As FileSystem::cufile_paths, for ext4 or XFS on the disk that has this folder in sysfs.
[[nodiscard]] unsigned cufile_paths_to(const std::filesystem::path& disk);

/// `descriptor` is that of a file or a folder.
[[nodiscard]] FileSystem file_system_of(int descriptor);

/// From a sample of the range's pages. Nothing if the kernel will not say.
[[nodiscard]] std::optional<int> cached_percent(const File& file, Range range);

}  // namespace warpshmem::storage
