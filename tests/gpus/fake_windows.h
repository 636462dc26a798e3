// The library's kernels for windows. One CPU thread runs their own code, on the bytes behind the
// GPU's addresses.
#pragma once

#include "core/backend/kernel_table.h"

namespace fake {

void run_kernel(const warpshmem::DeviceState& state, warpshmem::PagesWork work);
void run_kernel(const warpshmem::DeviceState& state, warpshmem::WindowSignalWork work);

}  // namespace fake
