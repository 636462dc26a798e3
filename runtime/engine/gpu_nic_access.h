// NicGpuAccess through the CUDA driver.
#pragma once

#include "runtime/engine/host_stream.h"
#include "runtime/engine/kernel_set.h"
#include "transports/nic_gpu_access.h"

namespace warpshmem {

/// It costs nothing until it is used.
[[nodiscard]] std::unique_ptr<NicGpuAccess> make_nic_gpu_access(const Gpu& gpu, HostStream& stream,
                                                                const KernelSet& kernels);

}  // namespace warpshmem
