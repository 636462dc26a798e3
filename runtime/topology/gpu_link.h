// What is known of the way from one PE's GPU to another's.
#pragma once

#include <array>
#include <cstdint>

namespace warpshmem {

/// A GPU's UUID, which unlike its number does not depend on CUDA_VISIBLE_DEVICES.
using GpuId = std::array<std::uint8_t, 16>;

struct GpuLink {
  bool same_gpu = true;
  /// The rest is known only if this process can see the other GPU.
  bool visible = true;
  bool peer_access = true;
  bool peer_atomics = true;
  /// Whether our GPU's atomics on host memory are atomic against other processors'.
  bool host_atomics = true;
};

}  // namespace warpshmem
