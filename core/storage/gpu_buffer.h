// Buffers in a process that uses CUDA.
#pragma once

#include "core/storage/buffer.h"
#include "runtime/cuda/gpu.h"

namespace warpshmem::storage {

/// Null for host memory that no stream can be working on. It starts no driver.
[[nodiscard]] std::unique_ptr<Buffer> cuda_buffer_at(void* address, std::size_t bytes,
                                                     CUstream stream);

/// Whether the range is pinned host memory. It starts no driver.
[[nodiscard]] bool is_pinned(const void* address, std::size_t bytes);

/// Why cuFile has no direct path to the memory of `device`; empty if it may have one.
[[nodiscard]] std::string cufile_obstacle_of(CUdevice device);

}  // namespace warpshmem::storage
