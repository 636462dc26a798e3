/* The public constants, under the header name of NVSHMEM. */
#pragma once

#include "../warpshmem/types/types.h"
