// The tile calls, under the header name that some programs use.
#pragma once

#include "../../cpp_api/nvshmemx_tile_api.hpp"
