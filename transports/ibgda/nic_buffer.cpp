#include "transports/ibgda/nic_buffer.h"

#include <unistd.h>

#include <cstring>

#include "runtime/heap/heap_memory.h"

namespace warpshmem::ibgda {

NicBuffer::NicBuffer(std::size_t bytes, Initiator initiator, Where where)
    : kernels_(initiator.kernels) {
  if (initiator.is_gpu() && where == Where::with_initiator) {
    bytes = round_up(bytes, kHeapPage);
    auto [address, release] = kernels_->allocate(bytes);
    range_ = {address, bytes, initiator.gpu};
    release_ = std::move(release);
  } else {
    pages_.emplace(round_up(bytes, static_cast<std::size_t>(getpagesize())), initiator.gpu);
    range_ = {pages_->data(), pages_->size(), nullptr};
  }
}

void NicBuffer::write(void* to, ByteView bytes) const {
  if (is_on_gpu()) return kernels_->write(to, bytes);
  std::memcpy(to, bytes.data(), bytes.size());
}

void NicBuffer::read(void* to, const void* from, std::size_t bytes) const {
  if (is_on_gpu()) return kernels_->read(to, from, bytes);
  for (std::size_t done = 0; done < bytes; done += 4) {
    PlainAccess::store(static_cast<char*>(to) + done,
                       load_acquire(static_cast<const char*>(from) + done, 4), 4);
  }
  device_fence();
}

}  // namespace warpshmem::ibgda
