/* The NVSHMEM API without its device code. Valid as C11 and as C++. */
#pragma once

#include "warpshmem/api/status.h"
#include "warpshmem/types/implied_includes.h"
#include "warpshmem/types/types.h"

#ifndef __CUDACC_RTC__
#ifndef WARPSHMEM_CALLS_ARE_DEFINED /* going through the table twice would cost every file 0.3 s \
                                     */
#include "warpshmem/api/declarations.h"
#endif
#include "warpshmem/api/host_calls.h"
#endif
