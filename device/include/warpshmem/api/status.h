/* Naming and printing errors. */
#pragma once

#include "../types/types.h"

#if defined(__CUDACC__)
#define WARPSHMEM_IN_EVERY_FILE __host__ __device__ inline
#elif defined(__cplusplus)
#define WARPSHMEM_IN_EVERY_FILE inline
#else
#define WARPSHMEM_IN_EVERY_FILE static inline
#endif
#define WARPSHMEM_NAME_CODE(code) \
  case code:                      \
    return #code

/** The name of a code that a call has returned, such as "NVSHMEMX_ERROR_INVALID_VALUE". */
WARPSHMEM_IN_EVERY_FILE const char* nvshmemx_status_string(int status) {
  switch (status) {
    WARPSHMEM_NAME_CODE(NVSHMEMX_SUCCESS);
    WARPSHMEM_NAME_CODE(NVSHMEMX_ERROR_INVALID_VALUE);
    WARPSHMEM_NAME_CODE(NVSHMEMX_ERROR_OUT_OF_MEMORY);
    WARPSHMEM_NAME_CODE(NVSHMEMX_ERROR_NOT_SUPPORTED);
    WARPSHMEM_NAME_CODE(NVSHMEMX_ERROR_SYMMETRY);
    WARPSHMEM_NAME_CODE(NVSHMEMX_ERROR_GPU_NOT_SELECTED);
    WARPSHMEM_NAME_CODE(NVSHMEMX_ERROR_COLLECTIVE_LAUNCH_FAILED);
    WARPSHMEM_NAME_CODE(NVSHMEMX_ERROR_INTERNAL);
    default:
      return "NVSHMEMX_ERROR_<unknown>";
  }
}

#undef WARPSHMEM_NAME_CODE
#undef WARPSHMEM_IN_EVERY_FILE

#ifndef __CUDACC_RTC__
WARPSHMEM_BEGIN_C
/** For programs that refer to it. The library leaves it 0: see warpshmem_last_error(). */
WARPSHMEM_EXPORT extern long nvshmem_error;
WARPSHMEM_END_C

/** Prints a line to stderr, from a format and its arguments. It needs <stdio.h>. */
#ifndef NVSHMEMI_ERROR_PRINT
#define NVSHMEMI_ERROR_PRINT(...)                   \
  do {                                              \
    fprintf(stderr, "%s:%d: ", __FILE__, __LINE__); \
    fprintf(stderr, __VA_ARGS__);                   \
    fputc('\n', stderr);                            \
  } while (0)
#endif
#endif
