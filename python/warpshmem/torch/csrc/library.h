// The way from PyTorch into the library, with failures raised as exceptions.
#pragma once

#include <c10/core/Device.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <c10/util/Exception.h>

#include <chrono>

#include "failure.h"
#include "warpshmem.h"
#include "warpshmem/api/embedding.h"

namespace warpshmem::pytorch {

using Timeout = std::chrono::milliseconds;

/// Runs `calls`, which must not throw, and raises the library's last failure among them.
template <class Calls>
void call(Calls calls) {
  warpshmem_try_begin();
  calls();
  if (warpshmem_try_end() == NVSHMEMX_SUCCESS) return;
  require_no_failure();
  TORCH_CHECK_WITH(DistBackendError, false, warpshmem_last_error());
}

/// Where the running job's tensors are.
inline c10::Device job_device() {
  int ordinal = -1;
  call([&] { ordinal = warpshmem_device(); });
  return ordinal < 0 ? c10::Device(c10::kCPU)
                     : c10::Device(c10::kCUDA, static_cast<c10::DeviceIndex>(ordinal));
}

inline c10::Stream current_stream(c10::Device device) {
  return c10::impl::VirtualGuardImpl(device.type()).getStream(device);
}

inline cudaStream_t handle_of(c10::Stream stream) {
  return stream.device().is_cpu() ? nullptr : static_cast<cudaStream_t>(stream.native_handle());
}

inline bool is_captured(cudaStream_t stream) {
  int answer = 0;
  call([&] { answer = warpshmem_stream_is_captured(stream); });
  return answer != 0;
}

}  // namespace warpshmem::pytorch
