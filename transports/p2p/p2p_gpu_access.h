// What the self-test of P2P does with its PE's GPU.
#pragma once

#include "runtime/base/wire.h"

namespace warpshmem {

class P2pGpuAccess {
 public:
  virtual ~P2pGpuAccess() = default;

  /// Our own heap, from the host. Both wait for the kernels below, and are done when they return.
  virtual void write(void* to, ByteView bytes) = 0;
  virtual void read(void* to, const void* from, std::size_t bytes) = 0;

  /// Starts a kernel that copies by the loads and stores of a put.
  virtual void launch_copy(void* to, const void* from, std::size_t bytes) = 0;
  /// Whether all those kernels have ended. Throws if one has failed.
  [[nodiscard]] virtual bool is_idle() = 0;
};

}  // namespace warpshmem
