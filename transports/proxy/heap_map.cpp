#include "transports/proxy/heap_map.h"

#include "warpshmem/primitives/basics.h"

namespace warpshmem::proxy {

void HeapMap::add(Segment part, std::vector<Region> regions) {
  segments_[part.offset] = {part, std::move(regions), {}};
}

void HeapMap::add_keys(int pe, Segment part, std::vector<RemoteKey> keys) {
  segments_.at(part.offset).keys[pe] = std::move(keys);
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

std::optional<Stretch<void*>> HeapMap::descriptor(std::size_t rail, std::uint64_t offset) const {
  const Entry* const entry = find(offset);
  if (entry == nullptr || entry->regions.empty()) return std::nullopt;
  return Stretch<void*>{entry->regions[rail].descriptor, entry->segment.end() - offset};
}

std::optional<Stretch<RemoteKey>> HeapMap::key(std::size_t rail, int pe,
                                               std::uint64_t offset) const {
  if (WindowMap::has_offset(offset)) return windows_.key(rail, pe, offset);
  const Entry* const entry = find(offset);
  if (entry == nullptr || !entry->keys.contains(pe)) return std::nullopt;
  RemoteKey key = entry->keys.at(pe).at(rail);
  key.start += offset - entry->segment.offset;
  return Stretch<RemoteKey>{key, entry->segment.end() - offset};
}

}  // namespace warpshmem::proxy
