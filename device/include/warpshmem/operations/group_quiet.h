// A quiet by one thread for its whole group.
#pragma once

#include "../primitives/memory.h"

namespace warpshmem {

template <class Group, class Routes>
WARPSHMEM_INLINE void quiet_as_group(const Group& group, const Routes& routes) {
  group.sync();
  if (group.rank() == 0) {
    routes.drain();
    full_fence();
  }
  group.sync();
}

}  // namespace warpshmem
