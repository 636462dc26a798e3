/* The nvshmem_* device calls, under the header name of NVSHMEM. */
#pragma once

#include "../nvshmem.h"
