// The kernel of multicast's self-test. Only a job that has a multicast object loads it.
#include "warpshmem/primitives/multimem.h"

extern "C" __global__ void warpshmem_multicast_store(void* to, uint64_t bits) {
  warpshmem::multicast_store(to, bits);
}
