/* The nvshmemx_* device collectives, under the header name of NVSHMEM. */
#pragma once

#include "../nvshmemx.h"
