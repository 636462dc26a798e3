#include "transports/buffer_table_writer.h"

#include <algorithm>

#include "runtime/base/error.h"

namespace warpshmem {

BufferTableWriter::BufferTableWriter(const BufferTable& table, Write write)
    : table_(table), write_(std::move(write)) {}

void BufferTableWriter::set(const std::uint64_t& word, std::uint64_t value) const {
  auto* const place = const_cast<std::uint64_t*>(&word);
  if (write_) return write_(place, to_wire(value));
  store_after_fence(place, value, sizeof value);
}

void BufferTableWriter::require_room() const {
  if (starts_.size() == BufferTable::kMostEntries && std::ranges::count(starts_, nullptr) == 0) {
    throw Error(Status::out_of_memory, "all ", BufferTable::kMostEntries, " keys are in use");
  }
}

void BufferTableWriter::add(const LocalBuffer& buffer, std::uint64_t shift) {
  require_room();
  const auto index =
      static_cast<std::size_t>(std::ranges::find(starts_, nullptr) - starts_.begin());
  starts_.resize(std::max(starts_.size(), index + 1));
  starts_[index] = buffer.start;
  const BufferTable::Entry& entry = table_.entries[index];
  set(entry.start, address_bits(buffer.start));
  set(entry.shift, shift);
  set(entry.end, address_bits(buffer.start) + buffer.bytes);
  set(table_.count, starts_.size());
}

void BufferTableWriter::remove(const LocalBuffer& buffer) {
  const auto found = std::ranges::find(starts_, buffer.start);
  if (found == starts_.end()) return;
  set(table_.entries[found - starts_.begin()].end, 0);
  *found = nullptr;
  while (!starts_.empty() && starts_.back() == nullptr) starts_.pop_back();
  set(table_.count, starts_.size());
}

}  // namespace warpshmem
