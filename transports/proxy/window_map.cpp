#include "transports/proxy/window_map.h"

namespace warpshmem::proxy {
namespace {

bool covers(Segment part, std::uint64_t offset, std::uint64_t bytes) {
  return offset >= part.offset && offset < part.end() && bytes <= part.end() - offset;
}

struct Registration {
  std::size_t index;
  Segment offsets;
};

/// The one of a part's registrations that has `offset`.
Registration registration_at(Segment part, std::uint64_t offset) {
  const std::size_t first_page = part.offset / kHeapPage * kHeapPage;
  const std::size_t index = (offset - first_page) / kMostRegisteredBytes;
  const std::size_t page = first_page + index * kMostRegisteredBytes;
  const std::size_t start = std::max(page, part.offset);
  return {index, {start, std::min(page + kMostRegisteredBytes, part.end()) - start}};
}

Location start_of(const LocalBuffer& memory) {
  return {memory.start, memory.is_on_host(), memory.memory == LocalBuffer::Memory::program_gpu};
}

}  // namespace

/// A page stays free between two windows, so that no run of neighbouring requests spans both.
std::optional<Segment> WindowMap::reserve(std::size_t bytes) {
  if (bytes >= kLastOffset - next_offset_) return {};
  return Segment{std::exchange(next_offset_, next_offset_ + bytes + kHeapPage), bytes};
}

std::optional<std::uint64_t> WindowMap::add(WindowPlace place, const LocalBuffer& memory,
                                            Regions regions) {
  // Our copies of the program's GPU memory could wait for the very kernel that asks for them.
  const bool is_reachable = memory.is_on_host() || !regions.empty();
  windows_.emplace(place.window.offset, Window{place, memory, std::move(regions), {}});
  return is_reachable ? std::optional<std::uint64_t>(0) : std::nullopt;
}

void WindowMap::add_part(Segment window, int pe, Part part) {
  windows_.at(window.offset).parts.emplace(pe, std::move(part));
}

const WindowMap::Window* WindowMap::find(std::uint64_t offset) const {
  const auto after = windows_.upper_bound(offset);
  if (after == windows_.begin()) return nullptr;
  const Window& window = std::prev(after)->second;
  return offset < window.place.window.end() ? &window : nullptr;
}

const WindowMap::Part* WindowMap::find_part(int pe, std::uint64_t offset) const {
  const Window* const window = find(offset);
  if (window == nullptr) return nullptr;
  const auto part = window->parts.find(pe);
  return part == window->parts.end() ? nullptr : &part->second;
}

const WindowMap::Window* WindowMap::holder_of(const char* address) const {
  const Window* holder = nullptr;
  for (const auto& [offset, window] : windows_) {
    if (address_bits(address) - address_bits(window.memory.start) >= window.memory.bytes) continue;
    holder = &window;
    if (!window.regions.empty()) break;
  }
  return holder;
}

bool WindowMap::exposes(std::uint64_t offset, std::uint64_t bytes) const {
  const Window* const window = find(offset);
  return window != nullptr && covers(window->place.part, offset, bytes);
}

bool WindowMap::peer_has(int pe, std::uint64_t offset, std::uint64_t bytes) const {
  const Part* const part = find_part(pe, offset);
  return part != nullptr && covers(part->offsets, offset, bytes);
}

Location WindowMap::at(std::uint64_t offset) const {
  const Window* const window = find(offset);
  if (window == nullptr) {
    throw Error(Status::invalid_value, "a window was deregistered while a peer was using it");
  }
  return start_of(window->memory) + (offset - window->place.part.offset);
}

std::optional<Stretch<RemoteKey>> WindowMap::key(std::size_t rail, int pe,
                                                 std::uint64_t offset) const {
  const Part* const part = find_part(pe, offset);
  if (part == nullptr || part->keys.empty()) return std::nullopt;
  const auto [index, offsets] = registration_at(part->offsets, offset);
  RemoteKey key = part->keys.at(index).at(rail);
  key.start += offset - offsets.offset;
  return Stretch<RemoteKey>{key, offsets.end() - offset};
}

std::optional<Location> WindowMap::location_of(char* address) const {
  const Window* const window = holder_of(address);
  if (window == nullptr) return std::nullopt;
  return start_of(window->memory) + static_cast<std::size_t>(address - window->memory.start);
}

std::optional<Stretch<void*>> WindowMap::descriptor(std::size_t rail, const char* address) const {
  const Window* const window = holder_of(address);
  if (window == nullptr || window->regions.empty()) return std::nullopt;
  const Segment own = window->place.part;
  const std::size_t offset = own.offset + static_cast<std::size_t>(address - window->memory.start);
  const auto [index, offsets] = registration_at(own, offset);
  return Stretch<void*>{window->regions[index][rail].descriptor, offsets.end() - offset};
}

bool WindowMap::is_on_gpu(int pe, std::uint64_t offset, const char* local) const {
  const Part* const part = find_part(pe, offset);
  if (part == nullptr) return false;
  const Window* const window = holder_of(local);
  return !part->on_host || (window != nullptr && !window->memory.is_on_host());
}

}  // namespace warpshmem::proxy
