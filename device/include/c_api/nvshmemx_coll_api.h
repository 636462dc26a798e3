/* The nvshmemx_* collectives, under the header name of NVSHMEM. */
#pragma once

#include "../nvshmemx.h"
