/* The nvshmemx_* calls, which nvshmem.h declares too. */
#pragma once

#include "nvshmem.h"
