// A device link of its own, beside that of probe.cu.
#include <nvshmem.h>

#include "tests/conformance/gpu/probe.h"

__global__ void shift_in_second_link(int* inbox, int base) {
  if (nvshmem_n_pes() == 0) return;
  nvshmem_int_p(inbox, base + nvshmem_my_pe(), (nvshmem_my_pe() + 1) % nvshmem_n_pes());
}

cudaError_t conformance_second_probe(int* inbox, int base, cudaStream_t stream) {
  shift_in_second_link<<<1, 1, 0, stream>>>(inbox, base);
  return cudaGetLastError();
}
