/* Windows: memory that the program already has, opened to the other PEs. docs/windows.md explains
 * them. The calls act on the thread's selected job, and a result of type int is 0 or an error code.
 * A call that is refused for its arguments has moved nothing, and fails no job. */
#pragma once

#include "../types/types.h"

WARPSHMEM_BEGIN_C

/** No two windows of a process ever have the same handle. */
typedef uint64_t warpshmem_window_t;
#define WARPSHMEM_WINDOW_INVALID ((warpshmem_window_t)0)

/** Page i of a transfer is page window_indices[i] of the window and page local_indices[i] of the
 * local buffer. A list that is NULL stands for 0, 1, 2 and so on. */
typedef struct {
  size_t page_bytes;
  size_t count;
  /* Each list is in host memory, where the call reads it at once, or in the GPU's, where it is read
   * in stream order. A bad index there fails the job. */
  const void* window_indices;
  const void* local_indices;
  size_t index_bytes; /* 4 for int32_t, or 8 for int64_t */
} warpshmem_pages_t;

#ifndef __CUDACC_RTC__

/** Collective. Each PE gives memory of any size and alignment, or 0 bytes. It first waits for the
 * work on the PE's GPU. If it fails on one PE, it fails on all. */
WARPSHMEM_EXPORT int warpshmem_window_register(void* memory, size_t bytes,
                                               warpshmem_window_t* window);

/** Waits for the work on the PE's GPU and for all PEs' traffic, after which the memory is the
 * program's alone. It is collective unless the job has failed, and succeeds either way. */
WARPSHMEM_EXPORT int warpshmem_window_deregister(warpshmem_window_t window);

/** The bytes that `pe` has given. */
WARPSHMEM_EXPORT int warpshmem_window_size(warpshmem_window_t window, int pe, size_t* bytes);

/** What carries data to the part of `pe`: "self", "p2p", "ibgda" or "proxy". It is "none" for a
 * peer's empty part, and "" after an error. */
WARPSHMEM_EXPORT const char* warpshmem_window_route(warpshmem_window_t window, int pe);

/** These copy between any local memory and the part of `pe`, from `offset` bytes on. */
WARPSHMEM_EXPORT int warpshmem_window_put(warpshmem_window_t window, size_t offset,
                                          const void* source, size_t bytes, int pe);
WARPSHMEM_EXPORT int warpshmem_window_get(warpshmem_window_t window, size_t offset, void* dest,
                                          size_t bytes, int pe);

/** The same for a list of pages. Page 0 of the window starts at `offset`, and the local buffer has
 * `bytes` in all. */
WARPSHMEM_EXPORT int warpshmem_window_put_pages(warpshmem_window_t window, size_t offset,
                                                const void* source, size_t bytes,
                                                const warpshmem_pages_t* pages, int pe);
WARPSHMEM_EXPORT int warpshmem_window_get_pages(warpshmem_window_t window, size_t offset,
                                                void* dest, size_t bytes,
                                                const warpshmem_pages_t* pages, int pe);

/** Sets or adds to the aligned 64-bit word at `offset` on `pe`, once the caller's earlier puts to
 * any window of that PE have arrived. */
WARPSHMEM_EXPORT int warpshmem_window_signal(warpshmem_window_t window, size_t offset,
                                             uint64_t value, int sig_op, int pe);

/** Waits until that word of this PE's part compares so with `value`. */
WARPSHMEM_EXPORT int warpshmem_window_wait_until(warpshmem_window_t window, size_t offset, int cmp,
                                                 uint64_t value);

/* The same calls in stream order. */
WARPSHMEM_EXPORT int warpshmem_window_put_on_stream(warpshmem_window_t window, size_t offset,
                                                    const void* source, size_t bytes, int pe,
                                                    cudaStream_t stream);
WARPSHMEM_EXPORT int warpshmem_window_get_on_stream(warpshmem_window_t window, size_t offset,
                                                    void* dest, size_t bytes, int pe,
                                                    cudaStream_t stream);
WARPSHMEM_EXPORT int warpshmem_window_put_pages_on_stream(warpshmem_window_t window, size_t offset,
                                                          const void* source, size_t bytes,
                                                          const warpshmem_pages_t* pages, int pe,
                                                          cudaStream_t stream);
WARPSHMEM_EXPORT int warpshmem_window_get_pages_on_stream(warpshmem_window_t window, size_t offset,
                                                          void* dest, size_t bytes,
                                                          const warpshmem_pages_t* pages, int pe,
                                                          cudaStream_t stream);
WARPSHMEM_EXPORT int warpshmem_window_signal_on_stream(warpshmem_window_t window, size_t offset,
                                                       uint64_t value, int sig_op, int pe,
                                                       cudaStream_t stream);
WARPSHMEM_EXPORT int warpshmem_window_wait_until_on_stream(warpshmem_window_t window, size_t offset,
                                                           int cmp, uint64_t value,
                                                           cudaStream_t stream);

/** For warpshmem::DeviceWindow of warpshmem_device_window.hpp, whose `state` this fills. */
WARPSHMEM_EXPORT int warpshmem_window_device_state(warpshmem_window_t window, void* state);

#endif

WARPSHMEM_END_C
