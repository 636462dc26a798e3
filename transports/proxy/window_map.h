// The proxy's view of windows: their bounds on each PE, and their keys for direct access.
//
// A window's offsets are never given to another, so a request that outlives it reaches nothing.
#pragma once

#include <map>

#include "transports/proxy/endpoint.h"
#include "transports/proxy/mover.h"
#include "transports/transport.h"

namespace warpshmem::proxy {

/// The start of a range, as far as one registration reaches.
template <class Handle>
struct Stretch {
  Handle handle;
  std::size_t bytes;
};

class WindowMap {
 public:
  /// For each of registrations_of() and each rail, or none.
  using Regions = std::vector<std::vector<Region>>;

  struct Part {
    Segment offsets;
    bool on_host = true;
    std::vector<std::vector<RemoteKey>> keys;  ///< likewise
  };

  /// An address less the heap's base is never such an offset, even if it is below the heap.
  [[nodiscard]] static bool has_offset(std::uint64_t offset) {
    return offset >= kFirstOffset && offset < kLastOffset;
  }

  [[nodiscard]] std::optional<Segment> reserve(std::size_t bytes);
  /// Gives WindowKeys::shift.
  [[nodiscard]] std::optional<std::uint64_t> add(WindowPlace place, const LocalBuffer& memory,
                                                 Regions regions);
  void add_part(Segment window, int pe, Part part);
  void remove(Segment window) { windows_.erase(window.offset); }

  /// Whether the range is in our own part of a window, and in that of `pe`.
  [[nodiscard]] bool exposes(std::uint64_t offset, std::uint64_t bytes) const;
  [[nodiscard]] bool peer_has(int pe, std::uint64_t offset, std::uint64_t bytes) const;
  /// Throws unless the window is there.
  [[nodiscard]] Location at(std::uint64_t offset) const;
  [[nodiscard]] std::optional<Stretch<RemoteKey>> key(std::size_t rail, int pe,
                                                      std::uint64_t offset) const;

  // For the local end of a transfer, which may lie in our own part of a window.
  [[nodiscard]] std::optional<Location> location_of(char* address) const;
  [[nodiscard]] std::optional<Stretch<void*>> descriptor(std::size_t rail,
                                                         const char* address) const;

  /// Whether either end of a transfer is a window in GPU memory.
  [[nodiscard]] bool is_on_gpu(int pe, std::uint64_t offset, const char* local) const;

 private:
  static constexpr std::uint64_t kFirstOffset = std::uint64_t{1} << 58;
  static constexpr std::uint64_t kLastOffset = std::uint64_t{1} << 62;

  struct Window {
    WindowPlace place;
    LocalBuffer memory;
    Regions regions;
    std::map<int, Part> parts;
  };

  [[nodiscard]] const Window* find(std::uint64_t offset) const;
  [[nodiscard]] const Part* find_part(int pe, std::uint64_t offset) const;
  /// Of several, one with regions if there is one.
  [[nodiscard]] const Window* holder_of(const char* address) const;

  std::uint64_t next_offset_ = kFirstOffset;
  std::map<std::uint64_t, Window> windows_;
};

}  // namespace warpshmem::proxy
