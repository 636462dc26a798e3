/* Host calls for a language binding, or for any program that must outlive a failed call.
 * A result of type int is 0 or an NVSHMEMX_ERROR_* code. */
#pragma once

#include "../types/types.h"

WARPSHMEM_BEGIN_C

/** Between these two, a call of this thread that fails neither prints nor ends the job. If it has
 * no code to return, it returns zero or NULL. The end gives the code of the last failure, and
 * warpshmem_last_error its cause. Pairs do not nest. A PE's death or a fault in a kernel still
 * fails the job. */
WARPSHMEM_EXPORT void warpshmem_try_begin(void);
WARPSHMEM_EXPORT int warpshmem_try_end(void);

/** Lets the process outlive the failure of a default job that is started while `handler` is set.
 * All PEs must do so, or none. The handler runs once, on any thread, before any wait gives up, and
 * must not call the library. If it returns 0, or if the program's own kernels use the job, the
 * process ends as usual. Otherwise calls give WARPSHMEM_ERROR_JOB_FAILED as on a created job, and
 * finalize waits for no other PE. A call that has no way to give that code ends the process. */
WARPSHMEM_EXPORT void warpshmem_set_failure_handler(int (*handler)(const char* cause));

/** Fails the default job on every PE, unless it has failed. It returns once its calls know. */
WARPSHMEM_EXPORT void warpshmem_fail_job(const char* cause);

/** Finishes an init that stopped for want of a GPU. A thread that has selected none gets its rank
 * on the node, modulo the number of GPUs. Collective; after a failure, finalize. */
WARPSHMEM_EXPORT int warpshmem_finish_init(void);

/** The ordinal of this PE's GPU; -1 on the CPU backend, and until init has finished. */
WARPSHMEM_EXPORT int warpshmem_device(void);

/** These wait for a stream, and for all work on this PE's GPU. The CPU backend has none. */
WARPSHMEM_EXPORT int warpshmem_wait_for_stream(cudaStream_t stream);
WARPSHMEM_EXPORT int warpshmem_wait_for_device(void);

/* For a binding whose arrays come from libraries with streams and allocators of their own. None of
 * these makes the host wait, or disturbs a graph capture. Without a job on a GPU, no stream has
 * work or is being captured. */

/** Makes later work on `stream` wait for the work that is on `leader` now. It does nothing if only
 * one of the two is being captured, since a graph has no order with what is outside it. */
WARPSHMEM_EXPORT int warpshmem_stream_follow(cudaStream_t stream, cudaStream_t leader);

/** 1 if `stream` is being captured into a graph, else 0. */
WARPSHMEM_EXPORT int warpshmem_stream_is_captured(cudaStream_t stream);

/** The present end of a stream that is not being captured. NULL counts as reached. A mark needs one
 * release, whether it has been reached or not. */
typedef struct warpshmem_stream_mark warpshmem_stream_mark;
WARPSHMEM_EXPORT warpshmem_stream_mark* warpshmem_mark_stream(cudaStream_t stream);
WARPSHMEM_EXPORT int warpshmem_mark_is_reached(const warpshmem_stream_mark* mark); /* 1 or 0 */
WARPSHMEM_EXPORT void warpshmem_release_mark(warpshmem_stream_mark* mark);

/** 1 if the range is pinned host memory, else 0. It needs no job, and does not start CUDA. */
WARPSHMEM_EXPORT int warpshmem_is_pinned(const void* address, size_t bytes);

enum warpshmem_atomic_op {
  WARPSHMEM_ATOMIC_READ = 0,
  WARPSHMEM_ATOMIC_SWAP = 1,
  WARPSHMEM_ATOMIC_COMPARE_SWAP = 2,
  WARPSHMEM_ATOMIC_ADD = 3,
  WARPSHMEM_ATOMIC_ADD_FLOAT = 4,
  WARPSHMEM_ATOMIC_AND = 5,
  WARPSHMEM_ATOMIC_OR = 6,
  WARPSHMEM_ATOMIC_XOR = 7
};

/** An atomic in stream order, on a word of 4 or 8 bytes, or of 2 for ADD_FLOAT. Values are passed
 * as their bits. Unless `before` is NULL, the call waits, and stores the old value there. Like
 * NVSHMEM's atomics, it ends the job if it fails. */
WARPSHMEM_EXPORT void warpshmem_atomic_on_stream(int op, void* dest, size_t width, uint64_t operand,
                                                 uint64_t expected, uint64_t* before, int pe,
                                                 cudaStream_t stream);

/** While a hold lasts, finalize leaves this PE's heap and its mappings of other heaps in place, so
 * pointers to them stay valid. It gives NULL if there is no heap. Any thread may release a hold, at
 * any time. Neither call is collective. */
typedef struct warpshmem_heap_hold warpshmem_heap_hold;
WARPSHMEM_EXPORT warpshmem_heap_hold* warpshmem_hold_heap(void);
WARPSHMEM_EXPORT void warpshmem_release_heap(warpshmem_heap_hold* hold);

WARPSHMEM_END_C
