// What limits the host memory of a process: its machine, and each of its cgroups that has a limit.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace warpshmem {

struct MemoryPool {
  /// Equal for all processes that draw on the pool, whatever their namespaces.
  std::uint64_t id = 0;
  /// "this machine" or "the cgroup /a/b".
  std::string name;
  /// What the kernel could still hand out with no swapping, throttling or killing.
  std::size_t available = 0;
};

/// The machine comes first. `root` holds proc/ and the cgroups' mounts, of version 1 or 2.
[[nodiscard]] std::vector<MemoryPool> memory_pools(const std::filesystem::path& root = "/");

}  // namespace warpshmem
