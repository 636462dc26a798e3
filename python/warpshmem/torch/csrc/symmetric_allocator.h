// The backend WARPSHMEM of PyTorch's symmetric memory, and the allocator of a MemPool.
#pragma once

#include <c10/core/DeviceType.h>

#include <cstddef>

namespace warpshmem::pytorch {

/// Lets set_backend("WARPSHMEM") choose the arena for tensors on that kind of device.
void offer_symmetric_memory(c10::DeviceType device_type);

}  // namespace warpshmem::pytorch

// The functions of a torch.cuda.memory.CUDAPluggableAllocator.
extern "C" {
[[gnu::visibility("default")]] void* warpshmem_pool_allocate(std::size_t bytes, int device,
                                                             void* stream);
[[gnu::visibility("default")]] void warpshmem_pool_free(void* address, std::size_t bytes,
                                                        int device, void* stream);
}
