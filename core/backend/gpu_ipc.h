// Shares GPU memory of the program's with the other processes of its node, by CUDA IPC.
#pragma once

#include "runtime/cuda/gpu.h"
#include "transports/gpu_access.h"
#include "transports/local_buffer.h"

namespace warpshmem {

/// Nothing unless the buffer lies in one allocation of cudaMalloc.
[[nodiscard]] Bytes export_by_ipc(const Gpu& gpu, const LocalBuffer& buffer);

/// Maps the whole allocation, and gives the buffer's start in it. CUDA counts the imports of one
/// allocation, so several windows may share it.
[[nodiscard]] GpuAccess::Allocation import_by_ipc(const Gpu& gpu, ByteView exported);

}  // namespace warpshmem
