#include "transports/proxy/mover.h"

#include <bit>
#include <cstring>

#include "warpshmem/primitives/memory.h"

namespace warpshmem::proxy {
namespace {

/// A few stores that join one call into the driver beat a copy, which is a call of its own.
constexpr std::size_t kMostBytesByStores = 32;

/// The widest aligned word at the start of a range.
unsigned first_word(const char* address, std::size_t bytes) {
  const std::size_t limits = address_bits(address) | std::bit_floor(bytes) | 8;
  return 1U << std::countr_zero(limits);
}

}  // namespace

CopyQueue& Mover::queue() {
  has_unmarked_work_ = true;
  return *queue_;
}

void Mover::read(std::byte* buffer, Location from, std::size_t bytes) {
  if (!from.on_host) {
    queue().copy(buffer, from.address, bytes);
  } else if (const unsigned width = first_word(from.address, bytes); width == bytes) {
    PlainAccess::store(buffer, load_acquire(from.address, width), width);
  } else {
    std::memcpy(buffer, from.address, bytes);
  }
}

void Mover::write(Location to, const std::byte* buffer, std::size_t bytes) {
  if (to.on_host) {
    std::memcpy(to.address, buffer, bytes);
  } else {
    queue().copy(to.address, buffer, bytes);
  }
}

void Mover::write_words(Location to, const std::byte* buffer, std::size_t bytes) {
  const bool suits_stores =
      bytes <= kMostBytesByStores && (address_bits(to.address) | bytes) % 4 == 0;
  if (!to.on_host && !suits_stores) return write(to, buffer, bytes);
  for (std::size_t done = 0; done < bytes;) {
    const unsigned width = first_word(to.address + done, bytes - done);
    store(to + done, PlainAccess::load(buffer + done, width), width);
    done += width;
  }
}

void Mover::store(Location to, std::uint64_t bits, unsigned width) {
  if (to.on_host) {
    store_released(to.address, bits, width);
  } else {
    queue().store(to.address, bits, width);
  }
}

void Mover::order() {
  full_fence();
  if (queue_) queue_->order();
}

Mark Mover::mark() {
  if (std::exchange(has_unmarked_work_, false)) last_mark_ = {*queue_, queue_->mark()};
  return last_mark_;
}

}  // namespace warpshmem::proxy
