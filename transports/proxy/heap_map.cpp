#include "transports/proxy/heap_map.h"

#include "warpshmem/primitives/basics.h"

namespace warpshmem::proxy {

void HeapMap::add(Segment segment, Region region) {
  segments_[segment.offset] = {segment, std::move(region), {}};
}

void HeapMap::add_key(int pe, Segment segment, RemoteKey key) {
  segments_.at(segment.offset).keys[pe] = key;
}

std::uint64_t HeapMap::offset_of(const void* address) const {
  return address_bits(address) - address_bits(base_.address);
}

const HeapMap::Entry* HeapMap::find(std::uint64_t offset) const {
  const auto after = segments_.upper_bound(offset);
  if (after == segments_.begin()) return nullptr;
  const Entry& entry = std::prev(after)->second;
  return offset < entry.segment.end() ? &entry : nullptr;
}

std::optional<HeapMap::Stretch<void*>> HeapMap::descriptor(std::uint64_t offset) const {
  const Entry* const entry = find(offset);
  if (entry == nullptr || !entry->region.handle) return std::nullopt;
  return Stretch<void*>{entry->region.descriptor, entry->segment.end() - offset};
}

std::optional<HeapMap::Stretch<RemoteKey>> HeapMap::key(int pe, std::uint64_t offset) const {
  const Entry* const entry = find(offset);
  if (entry == nullptr || !entry->keys.contains(pe)) return std::nullopt;
  RemoteKey key = entry->keys.at(pe);
  key.start += offset - entry->segment.offset;
  return Stretch<RemoteKey>{key, entry->segment.end() - offset};
}

}  // namespace warpshmem::proxy
