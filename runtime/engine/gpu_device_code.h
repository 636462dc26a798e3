// DeviceCode, through the CUDA driver.
#pragma once

#include "runtime/engine/device_code.h"
#include "runtime/engine/host_stream.h"

namespace warpshmem {

class GpuDeviceCode final : public DeviceCode {
 public:
  GpuDeviceCode(const Gpu& gpu, HostStream& stream) : gpu_(gpu), stream_(stream) {}

  void in_context(const std::function<void()>& action) override;
  void* find_state(CUmodule module) override;
  void* find_state(CUlibrary library) override;
  void set_state(void* address, const DeviceState& state) override;
  int resident_blocks(const Launch& launch) override;
  void launch_resident(const Launch& launch) override;
  Undo make_accessible(void* buffer, std::size_t bytes) override;

 private:
  Gpu gpu_;
  HostStream& stream_;
};

}  // namespace warpshmem
