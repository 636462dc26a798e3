// What is known of the way from one PE's GPU to another's.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <string>

namespace warpshmem {

/// A GPU's UUID, which unlike its number does not depend on CUDA_VISIBLE_DEVICES.
using GpuId = std::array<std::uint8_t, 16>;

/// As nvidia-smi gives it.
[[nodiscard]] std::string format_uuid(const GpuId& id);

/// The GPUs of one clique of an NVLink cluster reach each other, whichever machines hold them.
struct FabricId {
  std::array<std::uint8_t, 16> cluster = {};
  std::uint32_t clique = 0;

  auto operator<=>(const FabricId&) const = default;
};

struct GpuLink {
  bool same_gpu = true;
  bool visible = true;  ///< to CUDA, in this process
  /// The next two are known only if the other GPU is visible, or NVML has answered for it.
  bool is_known_by_nvml = false;
  bool peer_access = true;
  bool peer_atomics = true;
  /// Whether our GPU's atomics on host memory are atomic against other processors'.
  bool host_atomics = true;
};

}  // namespace warpshmem
