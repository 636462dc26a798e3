#include "core/memory/local_buffers.h"

#include "runtime/base/error.h"

namespace warpshmem {

void LocalBuffers::add(void* buffer, std::size_t bytes) {
  const std::size_t start = address_bits(buffer);
  if (buffer == nullptr || bytes == 0 || bytes > SIZE_MAX - start) {
    throw Error(Status::invalid_value, bytes, " bytes at ", buffer, " are no buffer");
  }
  const std::lock_guard lock(mutex_);
  if (const auto after = buffers_.lower_bound(start + bytes); after != buffers_.begin()) {
    const auto& [other_start, other] = *std::prev(after);
    if (other_start + other.bytes > start) {
      throw Error(Status::invalid_value, "the ", bytes, " bytes at ", buffer,
                  " overlap a registered buffer");
    }
  }
  Undo access = code_ == nullptr ? Undo() : code_->make_accessible(buffer, bytes);
  buffers_.emplace(start, Buffer{bytes, std::move(access), keys_.give(buffer, bytes)});
}

void LocalBuffers::remove(void* buffer) {
  const std::lock_guard lock(mutex_);
  const auto found = buffers_.find(address_bits(buffer));
  if (found == buffers_.end()) {
    throw Error(Status::invalid_value, buffer, " is not the start of a registered buffer");
  }
  erase(found);
}

void LocalBuffers::clear() {
  const std::lock_guard lock(mutex_);
  while (!buffers_.empty()) erase(buffers_.begin());
}

void LocalBuffers::erase(Map::iterator buffer) {
  if (const std::optional<LocalBuffer>& keyed = buffer->second.keyed) keys_.take_back(*keyed);
  buffers_.erase(buffer);
}

}  // namespace warpshmem
