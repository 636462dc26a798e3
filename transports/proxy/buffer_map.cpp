#include "transports/proxy/buffer_map.h"

namespace warpshmem::proxy {

void BufferMap::add(const LocalBuffer& part, std::vector<Region> regions) {
  parts_.insert_or_assign(part.start + part.bytes, Entry{part, std::move(regions)});
}

void BufferMap::remove(const LocalBuffer& buffer) {
  parts_.erase(parts_.upper_bound(buffer.start), parts_.upper_bound(buffer.start + buffer.bytes));
}

const BufferMap::Entry* BufferMap::find(const char* address) const {
  const auto found = parts_.upper_bound(address);
  return found == parts_.end() || std::less()(address, found->second.part.start) ? nullptr
                                                                                 : &found->second;
}

std::optional<LocalBuffer::Memory> BufferMap::memory_at(const char* address) const {
  const Entry* const entry = find(address);
  return entry == nullptr ? std::nullopt : std::optional(entry->part.memory);
}

std::optional<Stretch<void*>> BufferMap::descriptor(std::size_t rail, const char* address) const {
  const Entry* const entry = find(address);
  if (entry == nullptr || entry->regions.empty()) return std::nullopt;
  const auto inset = static_cast<std::size_t>(address - entry->part.start);
  return Stretch<void*>{entry->regions[rail].descriptor, entry->part.bytes - inset};
}

}  // namespace warpshmem::proxy
