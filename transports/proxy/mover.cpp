#include "transports/proxy/mover.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "warpshmem/primitives/memory.h"

namespace warpshmem::proxy {
namespace {

/// A few stores that join one call into the driver beat a copy, which is a call of its own.
constexpr std::size_t kMostBytesByStores = 32;
/// Many writes are probably strided, and as copies they become rows of one.
constexpr std::size_t kMostStores = 16;
/// So that the copy engines work on one batch while the next is put together.
constexpr std::size_t kLargestBatch = 256;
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

bool Mover::batch_overlaps() {
  targets_.clear();
  for (const Rows& rows : batch_) {
    for (std::size_t row = 0; row < rows.count; ++row) {
      const std::size_t start = address_bits(rows.to) + row * rows.to_pitch;
      targets_.emplace_back(start, start + rows.bytes);
    }
  }
  if (!std::ranges::is_sorted(targets_)) std::ranges::sort(targets_);
  const auto overlap = [](const auto& low, const auto& high) { return high.first < low.second; };
  return std::ranges::adjacent_find(targets_, overlap) != targets_.end();
}

void Mover::submit_batch() {
  if (batch_.empty()) return;
  if (batch_.size() == 1 || !batch_overlaps()) {
    queue().copy(batch_);
  } else {
    for (const Rows& rows : batch_) queue().copy({&rows, 1});
  }
  batch_.clear();
}

void Mover::copy(bool writes, void* to, const void* from, std::size_t bytes, bool may_join) {
  if (writes != batch_writes_ || batch_.size() == kLargestBatch) submit_batch();
  batch_writes_ = writes;
  if (batch_.empty() || !may_join || !extend(batch_.back(), to, from, bytes))
    batch_.push_back({to, from, bytes});
}

void Mover::read(std::byte* buffer, Location from, std::size_t bytes) {
  if (!from.on_host) {
    copy(false, buffer, from.address, bytes, !from.is_foreign);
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
    copy(true, to.address, buffer, bytes, !to.is_foreign);
  }
}

void Mover::write_words(Location to, const std::byte* buffer, std::size_t bytes) {
  const bool suits_stores = !to.is_foreign && stores_ < kMostStores &&
                            bytes <= kMostBytesByStores &&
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
    submit_batch();
    ++stores_;
    to.is_foreign ? queue().store_by_copy(to.address, bits, width)
                  : queue().store(to.address, bits, width);
  }
}

void Mover::order() {
  full_fence();
  submit_batch();
}

Mark Mover::mark() {
  submit_batch();
  stores_ = 0;
  if (std::exchange(has_unmarked_work_, false)) last_mark_ = {*queue_, queue_->mark()};
  return last_mark_;
}

}  // namespace warpshmem::proxy
