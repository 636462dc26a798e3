/* The nvshmem_* collectives, under the header name of NVSHMEM. */
#pragma once

#include "../nvshmem.h"
