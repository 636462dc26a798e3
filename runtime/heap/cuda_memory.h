// The kinds of heap that a GPU can use.
#pragma once

#include "runtime/cuda/gpu.h"
#include "runtime/heap/multicast_object.h"
#include "runtime/heap/peer_va_range.h"

namespace warpshmem {

/// GPU memory, by CUDA's virtual memory management.
[[nodiscard]] std::unique_ptr<Mapper> make_vmm_mapper(const Gpu& gpu);

/// The same, shared by fabric handles among the nodes of an NVLink domain.
[[nodiscard]] std::unique_ptr<HeapMemory> make_fabric_memory(const Gpu& gpu, PeerVaRange va_range);

/// For either of those, on a GPU that has multicast.
[[nodiscard]] std::unique_ptr<MulticastObject> make_multicast_object(
    const Gpu& gpu, const MulticastObject::Plan& plan);

/// Shared host memory that is pinned for the GPU, at the same addresses.
[[nodiscard]] std::unique_ptr<Mapper> make_pinned_mapper(const Gpu& gpu);

/// One allocation of the whole span, shared by CUDA IPC. Peers lie wherever the driver maps them.
[[nodiscard]] std::unique_ptr<HeapMemory> make_ipc_memory(const Gpu& gpu, PeerVaRange va_range);

/// Like check(), but a lack of memory is reported with the size and with what is free.
void check_allocation(CUresult result, const Gpu& gpu, std::size_t bytes, const char* remedy = "");

}  // namespace warpshmem
