/* Jobs beside the default one. A process may be in any number of them, and outlives their failure.
 * docs/jobs.md explains them. A result of type int is 0 or an error code, unless it says otherwise.
 */
#pragma once

#include "../types/types.h"

WARPSHMEM_BEGIN_C

/** The code of every call on a job that has failed. warpshmem_last_error says why, and
 * warpshmem_last_failed_pes says where. */
#define WARPSHMEM_ERROR_JOB_FAILED 100

typedef uint64_t warpshmem_job_t;
/** The job of nvshmem_init. Only warpshmem_job_select and warpshmem_job_device_state take it. */
#define WARPSHMEM_JOB_DEFAULT ((warpshmem_job_t)0)
/** What a call that fails gives in place of a job. */
#define WARPSHMEM_JOB_INVALID (~(warpshmem_job_t)0)

typedef struct {
  /* The ordinal of the PE's GPU. -1 means the one that the thread has selected, or else the PE's
   * rank on its node modulo the number of GPUs. */
  int device;
  /* A host call of this PE that lasts longer, in seconds, fails the job. 0 sets no limit. */
  double timeout;
} warpshmem_job_options_t;
/* clang-format off */
#define WARPSHMEM_JOB_OPTIONS_INITIALIZER {-1, 0}
/* clang-format on */

/** Makes a job of the `size` processes that hold `id`, which one of them has from
 * nvshmemx_get_uniqueid. If `id` is NULL, the job has the launcher's processes, and `rank` and
 * `size` are ignored. `options` may be NULL. Collective; it needs no nvshmem_init. */
WARPSHMEM_EXPORT int warpshmem_job_create(const nvshmemx_uniqueid_t* id, int rank, int size,
                                          const warpshmem_job_options_t* options,
                                          warpshmem_job_t* job);

/** From now on the calling thread's host and stream calls act on `job`. A thread begins with the
 * default job. Init, finalize, modules and a kernel's plain calls always act on that one. */
WARPSHMEM_EXPORT int warpshmem_job_select(warpshmem_job_t job);
WARPSHMEM_EXPORT warpshmem_job_t warpshmem_job_selected(void);

/** 0 until the job has failed. Ask after a call that gives no code, and after waiting for a stream,
 * before you trust the result. */
WARPSHMEM_EXPORT int warpshmem_job_status(warpshmem_job_t job);

/** Stores up to `capacity` of the PEs that caused the calling thread's last
 * WARPSHMEM_ERROR_JOB_FAILED, and gives how many are known. */
WARPSHMEM_EXPORT int warpshmem_last_failed_pes(int* pes, int capacity);

/** Fails the job on all PEs, which ends their waits. Any thread may call it, at any time. */
WARPSHMEM_EXPORT int warpshmem_job_abort(warpshmem_job_t job);

/** Aborts `job`, and makes a new one of the PEs that call this, in their old order. It waits
 * `timeout` seconds at most for those that may be alive; 0 means the job's timeout, or else
 * WARPSHMEM_TIMEOUT. It fails on a PE that has been left out, and on the smaller side of a
 * partition. `job` keeps its heap until it is closed. */
WARPSHMEM_EXPORT int warpshmem_job_shrink(warpshmem_job_t job, double timeout,
                                          warpshmem_job_t* shrunk);

/** The number that `pe` had in the job from which `job` was shrunk; -1 if there is none. */
WARPSHMEM_EXPORT int warpshmem_job_parent_pe(warpshmem_job_t job, int pe);

/** For warpshmem::DeviceJob of warpshmem_device_job.hpp, whose `state` this fills. */
WARPSHMEM_EXPORT int warpshmem_job_device_state(warpshmem_job_t job, void* state);

/** Releases the job and its heap. It is collective unless the job has failed, and succeeds either
 * way. No other thread may be in a call on the job, other than warpshmem_job_abort. */
WARPSHMEM_EXPORT int warpshmem_job_close(warpshmem_job_t job);

WARPSHMEM_END_C
