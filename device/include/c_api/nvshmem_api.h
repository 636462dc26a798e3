/* The nvshmem_* calls, under the header name of NVSHMEM. */
#pragma once

#include "../nvshmem.h"
