#include "transports/proxy/mover.h"

#include <bit>
#include <cstring>

#include "warpshmem/primitives/memory.h"

namespace warpshmem::proxy {
namespace {

/// A few stores that join one call into the driver beat a copy, which is a call of its own.
constexpr std::size_t kMostBytesByStores = 32;
/// Many writes are probably strided, and as copies they become rows of one.
constexpr std::size_t kMostStores = 16;
constexpr std::size_t kLongestRow = 4096;
/// Less than any gap between two parts of the heap, which one copy must not span.
constexpr std::size_t kLargestPitch = std::size_t{1} << 20;

/// Adds a copy as the next row, if it is one.
bool extend(Rows& rows, const void* to, const void* from, std::size_t bytes) {
  const std::size_t to_distance = address_bits(to) - address_bits(rows.to);
  const std::size_t from_distance = address_bits(from) - address_bits(rows.from);
  const auto suits = [&](std::size_t pitch) { return pitch >= bytes && pitch <= kLargestPitch; };
  if (bytes != rows.bytes || bytes > kLongestRow) return false;
  if (rows.count == 1 && suits(to_distance) && suits(from_distance)) {
    rows.to_pitch = to_distance;
    rows.from_pitch = from_distance;
  }
  if (rows.to_pitch == 0 || to_distance != rows.count * rows.to_pitch ||
      from_distance != rows.count * rows.from_pitch) {
    return false;
  }
  ++rows.count;
  return true;
}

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

void Mover::submit_rows() {
  if (const std::optional<Rows> rows = std::exchange(rows_, std::nullopt)) queue().copy(*rows);
}

void Mover::copy(void* to, const void* from, std::size_t bytes) {
  if (rows_ && extend(*rows_, to, from, bytes)) return;
  submit_rows();
  rows_ = {to, from, bytes};
}

void Mover::read(std::byte* buffer, Location from, std::size_t bytes) {
  if (!from.on_host) {
    copy(buffer, from.address, bytes);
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
    copy(to.address, buffer, bytes);
  }
}

void Mover::write_words(Location to, const std::byte* buffer, std::size_t bytes) {
  const bool suits_stores = stores_ < kMostStores && bytes <= kMostBytesByStores &&
                            (address_bits(to.address) | bytes) % 4 == 0;
  if (!to.on_host && !suits_stores) return write(to, buffer, bytes);
  for (std::size_t done = 0; done < bytes;) {
    const unsigned width = first_word(to.address + done, bytes - done);
    store(to + done, PlainAccess::load(buffer + done, width), width);
    done += width;
  }
}

void Mover::store(Location to, std::uint64_t bits, unsigned width) {
  if (to.on_host) {
    store_after_fence(to.address, bits, width);
  } else {
    submit_rows();
    ++stores_;
    queue().store(to.address, bits, width);
  }
}

void Mover::order() {
  full_fence();
  submit_rows();
}

Mark Mover::mark() {
  submit_rows();
  stores_ = 0;
  if (std::exchange(has_unmarked_work_, false)) last_mark_ = {*queue_, queue_->mark()};
  return last_mark_;
}

}  // namespace warpshmem::proxy
