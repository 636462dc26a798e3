// The proxy's view of registered buffers: where their memory is, and their keys for direct access.
#pragma once

#include "transports/local_buffer.h"
#include "transports/proxy/heap_map.h"

namespace warpshmem::proxy {

class BufferMap {
 public:
  /// `part` is a buffer, or as much of one as a registration takes. It has a region for each rail,
  /// or none.
  void add(const LocalBuffer& part, std::vector<Region> regions);
  /// With all its parts.
  void remove(const LocalBuffer& buffer);

  [[nodiscard]] std::optional<LocalBuffer::Memory> memory_at(const char* address) const;
  [[nodiscard]] std::optional<Stretch<void*>> descriptor(std::size_t rail,
                                                         const char* address) const;

 private:
  struct Entry {
    LocalBuffer part;
    std::vector<Region> regions;
  };

  [[nodiscard]] const Entry* find(const char* address) const;

  std::map<const char*, Entry> parts_;  ///< by their ends
};

}  // namespace warpshmem::proxy
