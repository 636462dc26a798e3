// The machine's NICs, as the wrapper described them in its sysfs tree.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace warpshmem::nic_model {

using Gid = std::array<std::uint8_t, 16>;

struct GidEntry {
  Gid gid;  ///< zero in an empty entry
  bool roce_v2;
};

struct Nic {
  unsigned index;
  bool ethernet;
  bool requires_grh;
  bool active;
  std::vector<GidEntry> gids;

  [[nodiscard]] unsigned lid() const { return ethernet ? 0 : 0x127 + index; }
  [[nodiscard]] std::uint64_t mac() const { return 0x0211'2233'4450 + index; }
  [[nodiscard]] bool is_bond() const;
  /// Null if the entry is empty or beyond the table.
  [[nodiscard]] const GidEntry* gid_at(unsigned position) const;
  [[nodiscard]] bool has(const GidEntry& wanted) const;
};

const std::vector<Nic>& nics();

}  // namespace warpshmem::nic_model
