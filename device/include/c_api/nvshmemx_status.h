/* The error codes and their names, under the header name of NVSHMEM. */
#pragma once

#include "../warpshmem/api/status.h"
