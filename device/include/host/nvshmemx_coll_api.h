/* The host's nvshmemx_* collectives, under the header name of NVSHMEM. */
#pragma once

#include "../nvshmem_host.h"
