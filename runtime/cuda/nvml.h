// What NVML knows and CUDA does not: the GPUs that this process cannot see, and the NVLink fabric.
// The library is loaded at the first question. Without it, every answer is "unknown".
#pragma once

#include <optional>

#include "runtime/topology/gpu_link.h"

namespace warpshmem {

struct PeerAbilities {
  bool access;
  bool atomics;
};

/// Both GPUs are in this machine. A container may hide one from NVML too.
[[nodiscard]] std::optional<PeerAbilities> ask_nvml_about_peer(const GpuId& own, const GpuId& peer);

/// Nothing unless the GPU has joined a fabric that can span machines.
[[nodiscard]] std::optional<FabricId> ask_nvml_about_fabric(const GpuId& gpu);

}  // namespace warpshmem
