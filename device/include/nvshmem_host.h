/* The NVSHMEM API without its device code. Valid as C11 and as C++. */
#pragma once

#include "warpshmem/api/types.h"

#ifndef __CUDACC_RTC__
#include "warpshmem/api/declarations.h"
#include "warpshmem/api/host_calls.h"
#endif
