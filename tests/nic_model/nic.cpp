#include "nic.h"

#include <cstdio>
#include <cstdlib>
#include <string>

#include "settings.h"

namespace warpshmem::nic_model {
namespace {

/// Empty if there is no such file.
std::string first_line(const std::string& path) {
  char line[80] = "";
  if (std::FILE* file = std::fopen(path.c_str(), "re")) {
    if (std::fscanf(file, "%79[^\n]", line) != 1) line[0] = '\0';
    std::fclose(file);
  }
  return line;
}

std::vector<GidEntry> read_gids(const std::string& port) {
  std::vector<GidEntry> gids;
  for (;;) {
    const std::string position = std::to_string(gids.size());
    const std::string groups = first_line(port + "gids/" + position);
    if (groups.empty()) return gids;
    GidEntry& entry = gids.emplace_back();
    entry.roce_v2 = first_line(port + "gid_attrs/types/" + position) == "RoCE v2";
    for (std::size_t group = 0; group < 8; ++group) {
      const unsigned long bits = std::strtoul(&groups.at(5 * group), nullptr, 16);
      entry.gid[2 * group] = bits >> 8;
      entry.gid[2 * group + 1] = bits;
    }
  }
}

std::vector<Nic> read_nics() {
  std::vector<Nic> all;
  for (unsigned index = 0;; ++index) {
    const std::string home =
        settings().fabric + "/sys/class/infiniband/mlx5_" + std::to_string(index);
    const std::string kind = first_line(home + "/model_kind");
    if (kind.empty()) return all;
    all.push_back({.index = index,
                   .ethernet = kind.starts_with("roce"),
                   .requires_grh = kind != "ib",
                   .active = first_line(home + "/ports/1/state") == "4: ACTIVE",
                   .gids = read_gids(home + "/ports/1/")});
  }
}

}  // namespace

const GidEntry* Nic::gid_at(unsigned position) const {
  return position < gids.size() && gids[position].gid != Gid{} ? &gids[position] : nullptr;
}

bool Nic::is_bond() const { return ethernet && settings().bond != Bond::none; }

bool Nic::has(const GidEntry& wanted) const {
  for (const GidEntry& entry : gids) {
    if (entry.gid == wanted.gid && entry.roce_v2 == wanted.roce_v2) return entry.gid != Gid{};
  }
  return false;
}

const std::vector<Nic>& nics() {
  static const auto* const all = new std::vector<Nic>(read_nics());
  return *all;
}

}  // namespace warpshmem::nic_model
