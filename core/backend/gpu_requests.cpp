#include "core/backend/gpu_requests.h"

#include <cstring>

namespace warpshmem {
namespace {

/// A block's threads put this much into the network's slots in one go.
constexpr std::size_t kMostBytesUnbounced = std::size_t{8} << 10;

}  // namespace

void GpuRequests::post(OptionalStream on_stream, const Link& link, RequestWork work) {
  const bool signals = work.signal.address != nullptr;
  if (work.bytes == 0 && !signals) return;
  const bool is_symmetric = state_.is_symmetric(work.local);
  work.local_on_host = is_symmetric ? parts_.heap_on_host : is_host_memory(work.local);
  if (on_stream) return post_on_stream(*on_stream, link.is_nic(), work);
  if (!is_symmetric && !work.local_on_host &&
      link.registration_of(work.local, work.bytes) == nullptr) {
    post_by_bounce(link, work);
  } else if (work.puts && (work.local_on_host || link.is_nic())) {
    link.put(HostThread{}, work.remote, work.local, work.bytes, work.completion);
  } else if (link.is_nic()) {
    link.get(HostThread{}, work.local, work.remote, work.bytes, work.completion);
  } else {
    link.proxy().by_reference(work.puts ? Proxy::Kind::put : Proxy::Kind::get, work.remote,
                              work.local, work.bytes, work.completion, work.local_on_host);
  }
  if (signals) link.atomic(work.signal.after_puts());
}

void GpuRequests::post_on_stream(CUstream stream, bool by_nic, RequestWork work) {
  const bool is_symmetric = state_.is_symmetric(work.local);
  if (!is_symmetric && work.bytes != 0) {
    if (!work.local_on_host) parts_.gpu.require_reach(work.local);
    if (by_nic && !is_gpu_accessible(work.local)) return post_on_stream_by_bounce(stream, work);
  }
  if (by_nic) work.local_on_host = false;
  const bool threads_copy = !is_symmetric && !work.local_on_host;
  if (threads_copy && work.bytes > kMostBytesUnbounced && bounce_buffer_ != nullptr) {
    return parts_.kernels.bounced.launch(stream, {1, BounceBuffer::kSlots * kWarpThreads}, state_,
                                         {work, bounce_buffer_});
  }
  parts_.kernels.request.launch(stream, {1, threads_copy ? kBulkThreads : kWarpThreads}, state_,
                                work);
}

/// The proxy must not touch the memory of the program's context, where CUDA could hold it up,
/// and no NIC has a key for it.
void GpuRequests::post_by_bounce(const Link& link, const RequestWork& work) {
  const HostStream::Bounce bounce = parts_.host.bounce();
  for (std::size_t done = 0; done < work.bytes; done += HostStream::kBounceBytes) {
    const std::size_t bytes = smaller(work.bytes - done, HostStream::kBounceBytes);
    char* const local = static_cast<char*>(work.local) + done;
    char* const remote = static_cast<char*>(work.remote) + done;
    if (!work.puts) link.get(HostThread{}, bounce.bytes, remote, bytes, Completion::blocking);
    HostStream::copy(parts_.host.handle(), work.puts ? bounce.bytes : local,
                     work.puts ? local : bounce.bytes, bytes);
    HostStream::synchronize(parts_.host.handle());
    if (work.puts) link.put(HostThread{}, remote, bounce.bytes, bytes, Completion::blocking);
  }
}

/// Neither a kernel nor a NIC reaches plain host memory, so the host copies it, and has to wait.
void GpuRequests::post_on_stream_by_bounce(CUstream stream, const RequestWork& work) {
  HostStream::synchronize(stream);
  const HostStream::Bounce bounce = parts_.host.bounce();
  for (std::size_t done = 0; done < work.bytes; done += HostStream::kBounceBytes) {
    RequestWork piece = work;
    piece.remote = static_cast<char*>(work.remote) + done;
    piece.local = bounce.bytes;
    piece.bytes = smaller(work.bytes - done, HostStream::kBounceBytes);
    piece.local_on_host = false;
    if (done + piece.bytes < work.bytes) piece.signal = {};
    char* const local = static_cast<char*>(work.local) + done;
    if (work.puts) std::memcpy(bounce.bytes, local, piece.bytes);
    parts_.kernels.request.launch(stream, {1, kBulkThreads}, state_, piece);
    HostStream::synchronize(stream);
    if (!work.puts) std::memcpy(local, bounce.bytes, piece.bytes);
  }
}

}  // namespace warpshmem
