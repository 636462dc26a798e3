#include "transports/ibgda/gid_choice.h"

#include <algorithm>

#include "runtime/base/error.h"

namespace warpshmem::ibgda {

bool Gid::is_ipv4() const {
  constexpr std::array<std::uint8_t, 12> kPrefix = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
  return std::equal(kPrefix.begin(), kPrefix.end(), bytes.begin());
}

Gid choose_gid(std::span<const Gid> table, const Port& port, int wanted) {
  std::vector<Gid> usable;
  std::string indices;
  for (const Gid& gid : table) {
    if (port.is_ethernet && !gid.is_roce_v2) continue;
    add_item(indices, ", ", gid.index);
    if (wanted < 0 || gid.index == static_cast<unsigned>(wanted)) usable.push_back(gid);
  }
  const char* const kind = port.is_ethernet ? "RoCE v2 address" : "GID";
  if (indices.empty()) throw Error(Status::not_supported, "the port has no ", kind);
  if (usable.empty()) {
    throw Error(Status::not_supported, "NVSHMEM_IB_GID_INDEX=", wanted, " is no ", kind,
                " of the port; those are at ", indices);
  }
  // A link-local address does not pass a router.
  return *std::ranges::min_element(usable, {}, [&](const Gid& gid) {
    return !port.is_ethernet || gid.is_ipv4() ? 0 : gid.is_link_local() ? 2 : 1;
  });
}

}  // namespace warpshmem::ibgda
