#include <nvshmem.h>

#include "tests/conformance/gpu/probe.h"

#ifndef __CUDACC_RDC__
__device__ int next_pe() { return (nvshmem_my_pe() + 1) % nvshmem_n_pes(); }
#endif

template <class T>
__global__ void shift(T* inbox, T base) {
  nvshmem_int_p(inbox, base + nvshmem_my_pe(), next_pe());
}

cudaError_t conformance_probe(int* inbox, int base, cudaStream_t stream) {
  shift<<<1, 1, 0, stream>>>(inbox, base);
  return cudaGetLastError();
}
