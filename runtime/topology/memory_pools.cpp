#include "runtime/topology/memory_pools.h"

#include <sys/stat.h>

#include <algorithm>
#include <fstream>
#include <optional>
#include <sstream>

#include "runtime/base/parse.h"
#include "runtime/base/text.h"
#include "runtime/topology/host.h"

namespace warpshmem {
namespace {

using Path = std::filesystem::path;

/// How the two versions of cgroups name the same things.
struct CgroupVersion {
  std::string_view file_system;
  std::string_view controller;  ///< in /proc/self/cgroup, and among the mount's options
  std::vector<const char*> limits;
  const char* usage;
  std::string_view total_prefix;  ///< in memory.stat, of the figures that include descendants
};

std::vector<std::string> lines_of(const Path& file) {
  std::vector<std::string> lines;
  std::ifstream stream(file);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

/// The number behind `label` at the start of a line. Nothing for "max".
std::optional<std::size_t> figure_in(const std::vector<std::string>& lines,
                                     std::string_view label = {}) {
  for (const std::string& line : lines) {
    if (!line.starts_with(label)) continue;
    std::string number;
    std::istringstream(line.substr(label.size())) >> number;
    return parse_integer(number);
  }
  return std::nullopt;
}

std::size_t left_of(std::size_t limit, std::size_t used) { return limit - std::min(limit, used); }

bool lists(std::string_view list, std::string_view word) {
  return concat(",", list, ",").find(concat(",", word, ",")) != std::string::npos;
}

MemoryPool machine_pool(const Path& root) {
  const std::vector<std::string> table = lines_of(root / "proc/meminfo");
  const auto bytes = [&](std::string_view label, std::size_t otherwise) {
    return figure_in(table, label).value_or(otherwise >> 10) << 10;
  };
  std::size_t available = bytes("MemAvailable:", host_memory_total());
  // With overcommit off, touching shared memory beyond the commit limit raises SIGBUS.
  if (figure_in(lines_of(root / "proc/sys/vm/overcommit_memory")) == 2) {
    available =
        std::min(available, left_of(bytes("CommitLimit:", SIZE_MAX), bytes("Committed_AS:", 0)));
  }
  return {std::hash<std::string>()(machine_identity()), "this machine", available};
}

std::optional<Path> own_cgroup(const Path& root, const CgroupVersion& version) {
  for (const std::string& line : lines_of(root / "proc/self/cgroup")) {
    std::istringstream fields(line.substr(line.find(':') + 1));
    std::string controllers;
    std::string path;
    std::getline(std::getline(fields, controllers, ':'), path);
    if (lists(controllers, version.controller)) return path;
  }
  return std::nullopt;
}

/// mountinfo writes a space or a backslash as a backslash and three octal digits.
Path unescaped(std::string text) {
  for (std::size_t at = 0; (at = text.find('\\', at)) != std::string::npos; ++at) {
    text.replace(at, 4, 1, static_cast<char>(std::stoi(text.substr(at + 1, 3), nullptr, 8)));
  }
  return text;
}

struct CgroupMount {
  Path top;  ///< the cgroup that it shows, which in a container is not the root
  Path folder;
};

std::optional<CgroupMount> mount_of(const Path& root, const CgroupVersion& version,
                                    const Path& cgroup) {
  std::optional<CgroupMount> last;  // it hides any other on its folder
  for (const std::string& line : lines_of(root / "proc/self/mountinfo")) {
    const std::size_t separator = line.find(concat(" - ", version.file_system, " "));
    if (separator == std::string::npos) continue;
    if (!version.controller.empty() && !lists(line.substr(line.rfind(' ') + 1), version.controller))
      continue;
    std::string skipped;
    std::string top;
    std::string folder;
    std::istringstream(line) >> skipped >> skipped >> skipped >> top >> folder;
    const Path below = cgroup.lexically_relative(unescaped(top));
    if (below.empty() || *below.begin() == "..") continue;
    last = {unescaped(top), root / unescaped(folder).relative_path()};
  }
  return last;
}

/// Nothing if it has no limit below the machine's.
std::optional<MemoryPool> cgroup_pool(const CgroupVersion& version, const CgroupMount& mount,
                                      const Path& cgroup) {
  const Path folder = mount.folder / cgroup.lexically_relative(mount.top);
  const std::vector<std::string> statistics = lines_of(folder / "memory.stat");
  std::size_t limit = SIZE_MAX;
  // Version 1 tells of the limits of ancestors that the mount hides.
  if (cgroup == mount.top)
    limit = figure_in(statistics, "hierarchical_memory_limit ").value_or(limit);
  for (const char* file : version.limits) {
    limit = std::min(limit, figure_in(lines_of(folder / file)).value_or(limit));
  }
  struct stat node{};
  if (limit >= host_memory_total() || stat(folder.c_str(), &node) != 0) return std::nullopt;

  // The kernel drops cached files before it kills. Shared memory is on neither list.
  std::size_t used = figure_in(lines_of(folder / version.usage)).value_or(0);
  for (const char* list : {"active_file ", "inactive_file "}) {
    used = left_of(used, figure_in(statistics, concat(version.total_prefix, list)).value_or(0));
  }
  const std::string identity = concat(machine_identity(), "/", node.st_dev, "/", node.st_ino);
  return MemoryPool{std::hash<std::string>()(identity), concat("the cgroup ", cgroup.string()),
                    left_of(limit, used)};
}

}  // namespace

std::vector<MemoryPool> memory_pools(const Path& root) {
  std::vector<MemoryPool> pools = {machine_pool(root)};
  for (const CgroupVersion& version :
       {CgroupVersion{
            "cgroup", "memory", {"memory.limit_in_bytes"}, "memory.usage_in_bytes", "total_"},
        CgroupVersion{"cgroup2", "", {"memory.max", "memory.high"}, "memory.current", ""}}) {
    const std::optional<Path> own = own_cgroup(root, version);
    const std::optional<CgroupMount> mount = own ? mount_of(root, version, *own) : std::nullopt;
    if (!mount) continue;
    for (Path cgroup = *own;; cgroup = cgroup.parent_path()) {
      if (auto pool = cgroup_pool(version, *mount, cgroup)) pools.push_back(std::move(*pool));
      if (cgroup == mount->top || !cgroup.has_relative_path()) break;
    }
  }
  return pools;
}

}  // namespace warpshmem
