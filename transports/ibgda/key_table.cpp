#include "transports/ibgda/key_table.h"

#include <algorithm>

#include "warpshmem/transport/ibgda_memory.h"

namespace warpshmem::ibgda {
namespace {

static_assert(kHeapPage == std::size_t{1} << Chunk::kPageShift);
constexpr std::size_t kRowsPerSlab = 64;

}  // namespace

KeyTable::KeyTable(Initiator initiator, std::size_t heap_span, std::size_t pes, std::size_t rails)
    : initiator_(initiator),
      rails_(rails),
      row_keys_((pes + 1) * rails),
      pages_(
          sizeof(BufferTable) + window_offsets(heap_span).end() / kHeapPage * sizeof(std::uint64_t),
          initiator),
      buffers_(*reinterpret_cast<const BufferTable*>(pages_.data()),
               pages_.is_on_gpu() ? std::bind_front(&KernelAccess::write, initiator.kernels)
                                  : BufferTableWriter::Write()) {}

void KeyTable::add(Segment segment, const Keys& local) {
  if (free_rows_.empty()) {
    const std::size_t row_bytes = row_keys_ * sizeof(std::uint32_t);
    const NicBuffer& slab = slabs_.emplace_back(kRowsPerSlab * row_bytes, initiator_);
    const std::size_t rows = slab.range().bytes / row_bytes;
    free_rows_.reserve(rows_.size() + rows);  // so that remove() needs no memory
    for (std::size_t row = rows; row-- > 0;) {
      free_rows_.push_back(reinterpret_cast<std::uint32_t*>(slab.data()) + row * row_keys_);
    }
  }
  std::uint32_t* const row = rows_[segment.offset] = free_rows_.back();
  free_rows_.pop_back();
  slab_of(row).write(row, std::as_bytes(std::span(local)));

  std::vector<std::uint64_t> entries;
  for (std::size_t left = segment.bytes / kHeapPage; left != 0; --left) {
    entries.push_back(Chunk::entry(row, left));
  }
  pages_.write(pages_.data() + sizeof(BufferTable) + segment.offset / kHeapPage * sizeof entries[0],
               std::as_bytes(std::span(entries)));
}

void KeyTable::set_remote(Segment segment, int pe, const Keys& remote) {
  std::uint32_t* const row = rows_.at(segment.offset);
  slab_of(row).write(row + static_cast<std::size_t>(pe + 1) * rails_,
                     std::as_bytes(std::span(remote)));
}

void KeyTable::remove(Segment segment) noexcept {
  if (const auto row = rows_.extract(segment.offset)) free_rows_.push_back(row.mapped());
}

const NicBuffer& KeyTable::slab_of(const std::uint32_t* row) const {
  return *std::ranges::find_if(slabs_, [&](const NicBuffer& slab) {
    return address_bits(row) - address_bits(slab.data()) < slab.range().bytes;
  });
}

}  // namespace warpshmem::ibgda
