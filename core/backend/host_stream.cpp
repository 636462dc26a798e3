#include "core/backend/host_stream.h"

#include <cstring>

namespace warpshmem {

HostStream::HostStream(const Gpu& gpu)
    : pages_(sizeof(Pinned), nullptr),
      pinned_(reinterpret_cast<Pinned*>(pages_.data())),
      pinning_(gpu.pin(pages_.data(), pages_.size())) {
  const ContextScope scope(gpu.context());
  int least = 0;
  int greatest = 0;
  check(driver().cuCtxGetStreamPriorityRange(&least, &greatest), "reading stream priorities");
  // Non-blocking, or a host put would queue behind a kernel that waits for it.
  check(driver().cuStreamCreateWithPriority(&stream_, CU_STREAM_NON_BLOCKING, greatest),
        "making a stream");
  own_stream_ = gpu.context().undo([stream = stream_] { driver().cuStreamDestroy(stream); });
}

void HostStream::copy(CUstream stream, void* to, const void* from, std::size_t bytes) {
  check(driver().cuMemcpyAsync(to_device(to), to_device(from), bytes, stream), "copying");
}

void HostStream::synchronize(CUstream stream) {
  const RelaxedCaptureScope relaxed;
  const CUresult result = driver().cuStreamSynchronize(stream);
  // A program's static destructors may free or finalize after the driver has shut down.
  if (result != CUDA_ERROR_DEINITIALIZED) check(result, "waiting for the GPU");
}

void HostStream::read(CUstream stream, void* to, const void* from, std::size_t bytes) {
  const Bounce buffer = bounce();
  for (std::size_t done = 0; done < bytes; done += kBounceBytes) {
    const std::size_t length = smaller(bytes - done, kBounceBytes);
    copy(stream, buffer.bytes, static_cast<const char*>(from) + done, length);
    synchronize(stream);
    std::memcpy(static_cast<char*>(to) + done, buffer.bytes, length);
  }
}

void HostStream::write(void* to, const void* from, std::size_t bytes) {
  const Bounce buffer = bounce();
  for (std::size_t done = 0; done < bytes; done += kBounceBytes) {
    const std::size_t length = smaller(bytes - done, kBounceBytes);
    std::memcpy(buffer.bytes, static_cast<const char*>(from) + done, length);
    copy(stream_, static_cast<char*>(to) + done, buffer.bytes, length);
    synchronize(stream_);
  }
}

void HostStream::relay(void* to, const void* from, std::size_t bytes) {
  const std::lock_guard lock(relay_mutex_);
  copy(stream_, pinned_->relay, from, bytes);
  copy(stream_, to, pinned_->relay, bytes);
}

}  // namespace warpshmem
