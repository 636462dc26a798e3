// NicGpuAccess through the CUDA driver.
#pragma once

#include "core/backend/host_stream.h"
#include "core/backend/kernel_set.h"
#include "transports/nic_gpu_access.h"

namespace warpshmem {

/// It costs nothing until it is used.
[[nodiscard]] std::unique_ptr<NicGpuAccess> make_nic_gpu_access(const Gpu& gpu, HostStream& stream,
                                                                const KernelSet& kernels);

}  // namespace warpshmem
