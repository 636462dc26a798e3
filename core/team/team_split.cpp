#include "core/team/team_split.h"

#include <algorithm>
#include <cstdint>

#include "runtime/base/error.h"

namespace warpshmem {
namespace {

std::string describe(const Triplet& triplet) {
  return concat("start ", triplet.start, ", stride ", triplet.stride, ", size ", triplet.size);
}

}  // namespace

bool Triplet::fits(int parent_size) const {
  if (size < 1 || (stride == 0 && size > 1)) return false;
  const std::int64_t last = start + std::int64_t{size - 1} * stride;
  return start >= 0 && start < parent_size && last >= 0 && last < parent_size;
}

bool Triplet::contains(int rank) const {
  if (stride == 0) return rank == start;
  const int index = (rank - start) / stride;
  return (rank - start) % stride == 0 && index >= 0 && index < size;
}

std::vector<int> assign_handles(std::span<SplitRequest> requests,
                                const std::vector<int>& parent_pes) {
  std::vector<int> handles(requests.size(), -1);
  for (std::size_t rank = 0; rank < requests.size(); ++rank) {
    const Triplet triplet = requests[rank].triplet;
    if (!triplet.fits(static_cast<int>(requests.size()))) {
      throw Error(Status::invalid_value, "PE ", parent_pes[rank], " passed ", describe(triplet),
                  ", which does not name that many different ranks of a team of ", requests.size());
    }
    if (handles[rank] >= 0 || !triplet.contains(static_cast<int>(rank))) continue;

    std::vector<std::size_t> members;
    for (int i = 0; i < triplet.size; ++i) {
      const std::size_t member = members.emplace_back(triplet.start + i * triplet.stride);
      if (requests[member].triplet == triplet) continue;
      throw Error(Status::symmetry, "PE ", parent_pes[rank], " passed ", describe(triplet),
                  ", which includes PE ", parent_pes[member], ", but that passed ",
                  describe(requests[member].triplet));
    }
    const std::size_t most = requests[rank].taken.size();
    std::size_t handle = 0;
    const auto has_taken = [&](std::size_t member) -> bool {
      return requests[member].taken[handle];
    };
    while (handle < most && std::ranges::any_of(members, has_taken)) ++handle;
    if (handle == most) {
      throw Error(Status::out_of_memory, "all team handles are in use among the new team of PE ",
                  parent_pes[rank], "; destroy a team or raise NVSHMEM_MAX_TEAMS");
    }
    for (const std::size_t member : members) {
      requests[member].taken[handle] = true;
      handles[member] = static_cast<int>(handle);
    }
  }
  return handles;
}

}  // namespace warpshmem
