// Setting up the ShmAllgather of a job on one host.
#pragma once

#include <memory>

#include "runtime/control/oob_group.h"

namespace warpshmem {

/// Collective. Gives one to every member or to none. The first member decides by `is_possible`,
/// which says that all the others can take descriptors from it.
[[nodiscard]] std::unique_ptr<ShmAllgather> make_shm_allgather(OobGroup& members, bool is_possible,
                                                               Seconds timeout);

}  // namespace warpshmem
