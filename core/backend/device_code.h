// What the runtime does with the program's own device code and buffers.
#pragma once

#include <functional>

#include "nvshmem_host.h"
#include "runtime/base/undo.h"
#include "warpshmem/state/module.h"

namespace warpshmem {

struct Launch {
  CUfunc_st* function;
  warpshmem_dim3 grid;  ///< all zero for the largest that is resident
  warpshmem_dim3 block;
  void** arguments;
  std::size_t shared_bytes;
  cudaStream_t stream;
  const void* attributes = nullptr;  ///< an array of cudaLaunchAttribute
  unsigned attribute_count = 0;
};

class DeviceCode {
 public:
  virtual ~DeviceCode() = default;

  /// Runs `action` with the PE's context current, for calls into the program's CUDA runtime.
  virtual void in_context(const std::function<void()>& action) = 0;

  /// Where a module keeps its DeviceState; null if it does not use us.
  [[nodiscard]] virtual void* find_state(CUmodule module) = 0;
  [[nodiscard]] virtual void* find_state(CUlibrary library) = 0;
  [[nodiscard]] virtual void* find_state(CUfunc_st* kernel) = 0;

  /// Overwrites a module's state. Throws if it was compiled for another layout.
  virtual void set_state(void* address, const DeviceState& state) = 0;

  /// How many blocks of the launch the GPU can hold at once.
  [[nodiscard]] virtual int resident_blocks(const Launch& launch) = 0;
  virtual void launch_resident(const Launch& launch) = 0;

  /// Lets kernels use a buffer, if they cannot already.
  [[nodiscard]] virtual Undo make_accessible(void* buffer, std::size_t bytes) = 0;
};

}  // namespace warpshmem
