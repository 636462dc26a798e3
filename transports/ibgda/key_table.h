// The keys of the heap's chunks and of registered buffers, in the form that posters read (Chunk and
// buffer_table(), in ibgda_memory.h).
#pragma once

#include <map>
#include <vector>

#include "runtime/heap/heap_memory.h"
#include "transports/buffer_table_writer.h"
#include "transports/ibgda/nic_buffer.h"

namespace warpshmem::ibgda {

/// One for each rail, big-endian.
using Keys = std::vector<std::uint32_t>;

/// The offsets beyond the heap's span, by which requests name registered buffers. Their entries
/// take 1 MiB.
[[nodiscard]] inline Segment buffer_window(std::size_t heap_span) {
  return {round_up(heap_span, kHeapPage), std::size_t{256} << 30};
}

/// Those that follow, for windows. Their entries take 2 MiB.
[[nodiscard]] inline Segment window_offsets(std::size_t heap_span) {
  return {buffer_window(heap_span).end(), std::size_t{512} << 30};
}

class KeyTable {
 public:
  KeyTable(Initiator initiator, std::size_t heap_span, std::size_t pes, std::size_t rails);

  [[nodiscard]] const std::uint64_t* chunks() const {
    return reinterpret_cast<const std::uint64_t*>(pages_.data() + sizeof(BufferTable));
  }
  [[nodiscard]] BufferTableWriter& buffers() { return buffers_; }

  void add(Segment segment, const Keys& local);
  /// For a segment that has been added.
  void set_remote(Segment segment, int pe, const Keys& remote);
  /// Touches no memory of the posters, which must not use the segment again.
  void remove(Segment segment) noexcept;

 private:
  [[nodiscard]] const NicBuffer& slab_of(const std::uint32_t* row) const;

  Initiator initiator_;
  std::size_t rails_;
  std::size_t row_keys_;
  NicBuffer pages_;  // the BufferTable, and then the chunks
  BufferTableWriter buffers_;
  std::vector<NicBuffer> slabs_;  // kept to the end, since freeing GPU memory can wait for kernels
  std::vector<std::uint32_t*> free_rows_;
  std::map<std::size_t, std::uint32_t*> rows_;  // by segment offset
};

}  // namespace warpshmem::ibgda
