/* The headers that NVSHMEM's own bring in, and that programs therefore use without including them.
 * warpshmem needs none of them, and WARPSHMEM_NO_IMPLIED_INCLUDES saves their compile time. */
#pragma once

#include "environment.h"

#if !defined(WARPSHMEM_NO_IMPLIED_INCLUDES) && !defined(__CUDACC_RTC__)
#include <assert.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef WARPSHMEM_HAS_CUDA_RUNTIME
#include <cuda.h>

/* Both need CCCL, whose folder in CUDA 13 only nvcc finds by itself. */
#if defined(__CUDACC__) && !defined(NVSHMEM_HOSTLIB_ONLY) && __has_include(<cuda/atomic>)
#include <cooperative_groups.h>

#include <cuda/atomic>
#endif
#endif
#endif
