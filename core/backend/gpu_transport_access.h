// GpuAccess and KernelAccess through the CUDA driver.
#pragma once

#include "core/backend/host_stream.h"
#include "core/backend/kernel_set.h"
#include "core/backend/nic_flush.h"
#include "runtime/cuda/gpu.h"
#include "transports/gpu_access.h"
#include "transports/kernel_access.h"

namespace warpshmem {

/// It costs nothing until a transport makes a queue.
[[nodiscard]] std::unique_ptr<GpuAccess> make_gpu_access(const Gpu& gpu, HostStream& stream,
                                                         bool owns_context, GpuScope readers);

/// It costs nothing until it is used.
[[nodiscard]] std::unique_ptr<KernelAccess> make_kernel_access(const Gpu& gpu, HostStream& stream,
                                                               const KernelSet& kernels);

}  // namespace warpshmem
