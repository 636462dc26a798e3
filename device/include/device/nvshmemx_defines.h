/* The nvshmemx_* device calls, under the header name of NVSHMEM. */
#pragma once

#include "../nvshmemx.h"
