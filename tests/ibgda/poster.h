// The posting code, behind calls so that a copy with a planted bug can take its place.
#pragma once

#include "warpshmem/state.h"

namespace warpshmem::ibgda {

struct Work;

void post_to_first_pair(const IbgdaQueues& queues, const Work& work, bool waits);
void drain_every_pair(const IbgdaQueues& queues);

}  // namespace warpshmem::ibgda
