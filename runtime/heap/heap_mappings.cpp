#include "runtime/heap/heap_mappings.h"

#include <bit>

namespace warpshmem {

HeapPages::HeapPages(std::size_t span, std::size_t page_bytes)
    : words_(divide_up(span / page_bytes, HeapPageTable::kPagesPerWord)),
      table_{words_.data(), static_cast<std::uint32_t>(span / page_bytes),
             static_cast<std::uint32_t>(std::countr_zero(page_bytes))} {}

void HeapPages::mark(Segment segment, PageUse use) {
  const std::size_t end = segment.end() >> table_.page_shift;
  for (std::size_t page = segment.offset >> table_.page_shift; page < end; ++page) {
    std::uint32_t& word = words_.at(page / HeapPageTable::kPagesPerWord);
    const std::size_t shift = page % HeapPageTable::kPagesPerWord * 2;
    store_relaxed(&word, (word & ~(3U << shift)) | static_cast<unsigned>(use) << shift,
                  sizeof word);
    if (use == PageUse::first) use = PageUse::next;
  }
}

void HeapMappings::commit(Segment segment, PageUse use) {
  own_[segment.offset] = memory_->commit(segment);
  pages_.mark(segment, use);
}

void HeapMappings::register_buffer(Segment segment, void* buffer) {
  own_[segment.offset] = memory_->register_buffer(segment, buffer);
  pages_.mark(segment, PageUse::first);
}

void HeapMappings::map_peer(int slot, ByteView export_handle, Segment segment, Deadline deadline) {
  std::map<int, Undo>& mapped = peers_[segment.offset];
  if (mapped.contains(slot)) return;
  mapped.emplace(slot, memory_->map_peer(slot, export_handle, segment, deadline));
}

void HeapMappings::release(Segment segment, const std::function<void()>& stop_traffic) {
  pages_.mark(segment, PageUse::none);
  stop_traffic();
  peers_.erase(segment.offset);
  own_.erase(segment.offset);
}

}  // namespace warpshmem
