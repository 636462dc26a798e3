/* The public types, under the header name of NVSHMEM. */
#pragma once

#include "../warpshmem/types/types.h"
