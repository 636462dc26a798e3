// The host's end of a BufferTable, which posters may be searching meanwhile.
#pragma once

#include <functional>
#include <vector>

#include "runtime/base/wire.h"
#include "transports/local_buffer.h"
#include "warpshmem/transport/buffer_table.h"

namespace warpshmem {

class BufferTableWriter {
 public:
  /// It is done when it returns.
  using Write = std::function<void(void* to, ByteView bytes)>;

  /// `table` is zeroed. With no `write`, it is in host memory.
  explicit BufferTableWriter(const BufferTable& table, Write write = {});

  /// Throws if add() would find no free entry.
  void require_room() const;
  void add(const LocalBuffer& buffer, std::uint64_t shift);
  /// No poster may be using the buffer.
  void remove(const LocalBuffer& buffer);

 private:
  void set(const std::uint64_t& word, std::uint64_t value) const;

  const BufferTable& table_;
  Write write_;
  std::vector<const char*> starts_;  ///< for each entry up to the count; null if it is free
};

}  // namespace warpshmem
