/* The host's nvshmem_* calls, under the header name that some programs use. */
#pragma once

#include "../nvshmem_host.h"
