// The CUDA backend. A build without CUDA has gpu_absent.cpp in its place.
#pragma once

#include "core/backend/device.h"

namespace warpshmem {

/// Throws with the reason if this process cannot use a GPU.
void require_gpu();

/// Selects GPU `device` unless that is negative, and says whether the thread has a GPU.
[[nodiscard]] bool select_gpu(int device);

/// On the calling thread's GPU.
[[nodiscard]] std::unique_ptr<Device> make_gpu_device(const Settings& settings,
                                                      bool has_abort_flag);

}  // namespace warpshmem
