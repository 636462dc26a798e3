// Buffers outside the heap that the program has registered as sources and destinations.
#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "core/backend/device_code.h"
#include "transports/local_buffer.h"

namespace warpshmem {

class LocalBuffers {
 public:
  /// The network's keys. Those that are left at the end go with the network.
  struct Keys {
    /// Nothing if the buffer gets none.
    std::function<std::optional<LocalBuffer>(void* buffer, std::size_t bytes)> give;
    /// Waits for the calls that may use the key.
    std::function<void(const LocalBuffer&)> take_back;
  };

  /// `code` is null on the CPU backend, which can use any memory.
  LocalBuffers(DeviceCode* code, Keys keys) : code_(code), keys_(std::move(keys)) {}

  void add(void* buffer, std::size_t bytes);
  void remove(void* buffer);
  void clear();

 private:
  struct Buffer {
    std::size_t bytes;
    Undo access;
    std::optional<LocalBuffer> keyed;
  };

  using Map = std::map<std::size_t, Buffer>;  // by address

  void erase(Map::iterator buffer);

  DeviceCode* code_;
  Keys keys_;
  std::mutex mutex_;
  Map buffers_;
};

}  // namespace warpshmem
