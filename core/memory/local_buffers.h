// Buffers outside the heap that the program has registered as sources and destinations.
#pragma once

#include <map>

#include "core/backend/device_code.h"

namespace warpshmem {

class LocalBuffers {
 public:
  /// `code` is null on the CPU backend, which can use any memory.
  explicit LocalBuffers(DeviceCode* code) : code_(code) {}

  void add(void* buffer, std::size_t bytes);
  void remove(void* buffer);
  void clear() { buffers_.clear(); }

 private:
  struct Buffer {
    std::size_t bytes;
    Undo access;
  };

  DeviceCode* code_;
  std::map<std::size_t, Buffer> buffers_;  // by address
};

}  // namespace warpshmem
