// Who relays for whom, and where everything lies in a rank's symmetric buffer.
#pragma once

#include <vector>

#include "moe/protocol/state.h"

namespace warpshmem::moe {

struct Plan {
  Context context;          ///< with no addresses yet
  std::vector<Peer> peers;  ///< likewise, and with no PEs
  std::size_t bytes;        ///< the same on all ranks
};

/// Throws unless a team of `ranks` can have such an exchange.
void check_options(const Options& options, int ranks);

/// `nodes` has a number for each rank, which neighbours share.
[[nodiscard]] Plan make_plan(const Options& options, const std::vector<int>& nodes, int rank);

}  // namespace warpshmem::moe
