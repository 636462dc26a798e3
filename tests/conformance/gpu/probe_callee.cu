#include <nvshmem.h>

#include "tests/conformance/gpu/probe.h"

__device__ int next_pe() { return (nvshmem_my_pe() + 1) % nvshmem_n_pes(); }
