/* warpshmem's extensions to the NVSHMEM API. */
#pragma once

#include "nvshmem.h"

/* Every number from this one to 2^30 is a channel, and needs no nvshmemx_qp_create. The calls that
 * take channels are in warpshmem/api/calls.h. */
#define WARPSHMEM_FIRST_CHANNEL 2

#ifndef __CUDACC_RTC__
#include "warpshmem/api/jobs.h"
#include "warpshmem/api/storage.h"
#include "warpshmem/api/typed_collectives.h"
#include "warpshmem/api/windows.h"

WARPSHMEM_BEGIN_C

/** "cuda" or "cpu"; "" until init has finished. */
WARPSHMEM_EXPORT const char* warpshmem_backend(void);

/** What carries data to `pe`: "self", "p2p", "ibgda" or "proxy"; "" if there is no such PE yet. */
WARPSHMEM_EXPORT const char* warpshmem_route(int pe);

/** Why the calling thread's last failed call failed; "" if none has. Valid until the next does. */
WARPSHMEM_EXPORT const char* warpshmem_last_error(void);

WARPSHMEM_END_C
#endif
