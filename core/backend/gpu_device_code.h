// DeviceCode, through the CUDA driver.
#pragma once

#include <atomic>

#include "core/backend/device_code.h"
#include "core/backend/host_stream.h"

namespace warpshmem {

class GpuDeviceCode final : public DeviceCode {
 public:
  /// `await_work` returns once nothing that the program has queued can touch its buffers.
  GpuDeviceCode(const Gpu& gpu, HostStream& stream, std::function<void()> await_work)
      : gpu_(gpu), stream_(stream), await_work_(std::move(await_work)) {}

  [[nodiscard]] bool has_served_a_module() const { return has_served_a_module_; }

  void in_context(const std::function<void()>& action) override;
  void* find_state(CUmodule module) override;
  void* find_state(CUlibrary library) override;
  void* find_state(CUfunc_st* kernel) override;
  void set_state(void* address, const DeviceState& state) override;
  int resident_blocks(const Launch& launch) override;
  void launch_resident(const Launch& launch) override;
  Undo make_accessible(void* buffer, std::size_t bytes) override;

 private:
  Gpu gpu_;
  HostStream& stream_;
  std::function<void()> await_work_;
  std::atomic<bool> has_served_a_module_ = false;
};

}  // namespace warpshmem
