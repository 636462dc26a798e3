/* The NVSHMEM API, for the host and for device code. The device side is header-only. */
#pragma once

#if defined(__CUDACC__) && !defined(NVSHMEM_HOSTLIB_ONLY)
#include "warpshmem/state/module.h"
#ifdef __CUDA_ARCH__
#include "warpshmem/api/device_definitions.h"
#endif
#endif

#include "nvshmem_host.h"
