// The host's and the streams' puts and gets towards a PE that is not mapped. The host writes its
// requests to the proxy or the NIC itself, and a stream has a kernel do so.
#pragma once

#include "core/backend/host_stream.h"
#include "core/backend/kernel_set.h"
#include "core/backend/operations.h"
#include "warpshmem/transport/link.h"

namespace warpshmem {

/// What operations on a GPU use of their Device.
struct GpuParts {
  const Gpu& gpu;
  HostStream& host;
  const KernelSet& kernels;
  bool heap_on_host;
};

class GpuRequests {
 public:
  /// `state` is the kernels'.
  GpuRequests(const GpuParts& parts, const DeviceState& state) : parts_(parts), state_(state) {}

  /// `link` is the host's, to the work's target. The caller holds a StreamScope.
  void post(OptionalStream on_stream, const Link& link, RequestWork work);
  /// One that the network reaches. With none, a stream's threads carry every byte to the network.
  void use_bounce_buffer(BounceBuffer* buffer) { bounce_buffer_ = buffer; }

 private:
  void post_on_stream(CUstream stream, bool by_nic, RequestWork work);
  void post_by_bounce(const Link& link, const RequestWork& work);
  void post_on_stream_by_bounce(CUstream stream, const RequestWork& work);

  GpuParts parts_;
  const DeviceState& state_;
  BounceBuffer* bounce_buffer_ = nullptr;
};

}  // namespace warpshmem
