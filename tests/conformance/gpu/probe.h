// Device code of its own, which is built with and without -rdc, and linked or opened at run time.
#pragma once

#include <cuda_runtime.h>

/// Puts `base` plus this PE's number into `inbox` on the next PE.
extern "C" cudaError_t conformance_probe(int* inbox, int base, cudaStream_t stream);
/// The same, from another device link of the same program.
cudaError_t conformance_second_probe(int* inbox, int base, cudaStream_t stream);

#ifdef __CUDACC__
/// With -rdc, probe_callee.cu has this.
__device__ int next_pe();
#endif
