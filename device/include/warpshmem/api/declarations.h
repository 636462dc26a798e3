/* The declarations of the calls in calls.h. */
#pragma once

#include "../types/types.h"
#include "calls.h"

#if defined(__CUDACC__) && !defined(NVSHMEM_HOSTLIB_ONLY)
#define WARPSHMEM_THREAD_SCOPE(R, name, parameters, ...) \
  WARPSHMEM_EXPORT __host__ __device__ R name parameters;
#define WARPSHMEM_GROUP_SCOPE(Group, R, name, parameters, ...) __device__ R name parameters;
#else
#define WARPSHMEM_THREAD_SCOPE(R, name, parameters, ...) WARPSHMEM_EXPORT R name parameters;
#define WARPSHMEM_GROUP_SCOPE(...)
#endif
#ifdef __CUDACC_RTC__
#define WARPSHMEM_STREAM_SCOPE(...)
#else
#define WARPSHMEM_STREAM_SCOPE(R, name, parameters, ...) WARPSHMEM_EXPORT R name parameters;
#endif

WARPSHMEM_BEGIN_C
WARPSHMEM_ALL_CALLS
WARPSHMEM_END_C

#undef WARPSHMEM_THREAD_SCOPE
#undef WARPSHMEM_GROUP_SCOPE
#undef WARPSHMEM_STREAM_SCOPE
