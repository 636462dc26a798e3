/* The NVSHMEM API, for the host and for device code. The device side is header-only, unless
 * NVSHMEM_DEVICE_DECLARATIONS_ONLY leaves its definitions and its state to a device library. */
#pragma once

#if defined(__CUDACC__) && !defined(NVSHMEM_HOSTLIB_ONLY)
#ifdef NVSHMEM_DEVICE_DECLARATIONS_ONLY
#include "warpshmem/api/declarations.h"
#else
#include "warpshmem/state/module.h"
#ifdef __CUDA_ARCH__
WARPSHMEM_BEGIN_INLINED
#include "warpshmem/api/device_definitions.h"
WARPSHMEM_END_INLINED
#endif
#endif
#endif

#include "nvshmem_host.h"
