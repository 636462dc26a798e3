// Turns the arguments of a host or stream call, which have been checked, into a backend's work.
#pragma once

#include <vector>

#include "core/collectives/work.h"

namespace warpshmem {

/// Unless the plan is `messages`, that is all the work. `state` has the routes in host memory.
[[nodiscard]] CollectiveWork work_for(const DeviceState& state, const Collective& call,
                                      const TeamLimits& team, const RmsNorm& norm = {});

/// For an alltoall, or an alltoallv with tables.
[[nodiscard]] MessageWork work_for_slices(const CollectiveWork& common, const SliceTable& sent = {},
                                          const SliceTable& received = {});

/// A long list takes several, which are to run in turn. All members cut their lists along the same
/// order, of rounds and then of a pair's messages, so none waits for what another has put off.
[[nodiscard]] std::vector<MessageWork> work_for_list(const CollectiveWork& common,
                                                     const std::vector<ListedMessage>& list);

}  // namespace warpshmem
