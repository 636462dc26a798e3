// Memory outside the heap that is the local end of puts and gets.
#pragma once

#include <cstddef>
#include <cstdint>

namespace warpshmem {

struct LocalBuffer {
  enum class Memory : std::uint8_t {
    host,
    /// Of our GPU, and of no context, so that a CopyQueue never waits for it.
    library_gpu,
    /// Of our GPU. A copy would wait while the program frees memory or loads a kernel.
    program_gpu,
  };

  char* start;
  std::size_t bytes;
  Memory memory;

  [[nodiscard]] bool is_on_host() const { return memory == Memory::host; }
};

}  // namespace warpshmem
