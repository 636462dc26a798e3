/* The nvshmemx_* calls, under the header name of NVSHMEM. */
#pragma once

#include "../nvshmemx.h"
