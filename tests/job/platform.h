// What a scenario does differently with a GPU and without one.
#pragma once

#include <cstddef>

namespace platform {

bool is_usable();

/// Every PE takes the first GPU.
void select_device();

/// Between any two of host memory and a heap. The data has arrived on return.
void copy(void* to, const void* from, std::size_t bytes);

/// Of the GPU, by all processes; without one, of this process's address space.
std::size_t memory_in_use();
std::size_t memory_size();
/// How far memory_in_use() may rise with no leak. It is less than a heap page in each of 100
/// cycles.
std::size_t memory_wobble();

/// Whether the GPU's memory from CUDA VMM can serve GPUDirect RDMA, and whether `address` does.
/// Both need a GPU.
bool supports_rdma();
bool is_rdma_capable(const void* address);

/// Makes the program's device code look as if other headers had been used. It needs a GPU.
void pose_as_another_layout();

/// Returns at once, while a kernel waits `seconds` and then enters the team's barrier. Likewise.
void launch_late_barrier(int team, double seconds);

// From a kernel, where there is a GPU.
void put(long* destination, long value, int pe);
void wait_until_set(long* word);
void global_exit(int status);

}  // namespace platform
