/* The macros that tell what the library can do, under the header name of NVSHMEM. */
#pragma once

#include "../warpshmem/types/build_options.h"
