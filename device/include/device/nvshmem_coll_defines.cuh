/* The nvshmem_* device collectives, under the header name of NVSHMEM. */
#pragma once

#include "../nvshmem.h"
