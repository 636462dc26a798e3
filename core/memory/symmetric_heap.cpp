#include "core/memory/symmetric_heap.h"

#include <algorithm>
#include <bit>

#include "core/memory/host_budget.h"
#include "runtime/base/log.h"
#include "runtime/heap/peer_va_range.h"

namespace warpshmem {
namespace {

// Doubling keeps the segments few, and the bounds keep the unused memory small.
constexpr std::size_t kLeastGrowth = std::size_t{8} << 20;
constexpr std::size_t kMostGrowth = std::size_t{512} << 20;

constexpr const char* kGrowing = "growing the heap";

}  // namespace

SymmetricHeap::SymmetricHeap(const Settings& settings, const HeapLayout& layout, OobGroup& world,
                             Device& device, HeapMappings& mappings, Network& network,
                             Multicast& multicast)
    : growth_step_(round_up(settings.growth_step, kHeapPage)),
      layout_(layout),
      world_(world),
      device_(device),
      mappings_(mappings),
      memory_(mappings.memory()),
      network_(network),
      multicast_(multicast),
      freed_(world, device.operations(), allocations_, settings.timeout),
      grown_to_(layout.allocations.offset) {
  buffers_.add(layout.buffers.offset, layout.buffers.bytes);
  publish_pages({0, layout.span()});
}

std::unique_lock<std::mutex> SymmetricHeap::claim() {
  std::unique_lock lock(mutex_, std::try_to_lock);
  if (lock.owns_lock()) return lock;
  throw Error(Status::invalid_value,
              "another thread of this PE is allocating or freeing in this job; these calls are "
              "collective, so make them one at a time, in the same order on all PEs");
}

void SymmetricHeap::publish_pages(Segment changed) {
  constexpr std::size_t kBytesPerWord = kHeapPage * HeapPageTable::kPagesPerWord;
  const std::size_t start = changed.offset / kBytesPerWord * sizeof(std::uint32_t);
  const std::size_t end = divide_up(changed.end(), kBytesPerWord) * sizeof(std::uint32_t);
  device_.write(memory_.base() + HeapLayout::kPageTable + start, &mappings_.pages().bytes()[start],
                end - start);
}

void* SymmetricHeap::allocate(const Request& request) {
  // With all operations complete, this allgather is also the barrier that the API promises.
  world_.agree_on_value(request.call, "size", [&] {
    device_.operations().settle();
    return concat(
        request.bytes, " bytes",
        request.alignment == kDefaultAlignment ? "" : concat(" aligned to ", request.alignment));
  });
  const std::size_t most_alignment =
      device_.heap_kind() == HeapKind::gpu_fixed ? kHeapPage : kSlotAlignment;
  if (!std::has_single_bit(request.alignment) || request.alignment > most_alignment) {
    throw CollectiveError(Status::invalid_value, "the alignment must be a power of two up to ",
                          format_bytes(most_alignment), ", not ", request.alignment);
  }
  freed_.reclaim_if_prompt(request.call);
  const std::size_t offset = place(request);
  char* const address = memory_.base() + offset;
  if (request.zeroed) {
    Undo allocation([&] { allocations_.free(offset); });
    world_.agree_on_status_quickly(request.call, [&] { device_.zero(address, request.bytes); });
    allocation.dismiss();
  }
  return address;
}

std::size_t SymmetricHeap::place(const Request& request) {
  while (true) {
    if (const auto offset = allocations_.allocate(request.bytes, request.alignment)) return *offset;
    try {
      grow_for(request.bytes, request.alignment);
    } catch (const CollectiveError&) {
      if (request.bytes > layout_.allocations.bytes || !freed_.reclaim(request.call)) throw;
    }
  }
}

void SymmetricHeap::free(void* address) {
  const std::size_t offset = offset_of(address);
  const auto name_allocation = [&] {
    if (!allocations_.size_at(offset) || freed_.holds(offset)) {
      throw Error(Status::invalid_value, address,
                  " is not an allocation of the symmetric heap, or is freed already");
    }
    return "the one at offset " + std::to_string(offset - layout_.allocations.offset);
  };
  freed_.add(offset, world_.agree_on_value("nvshmem_free", "allocation", name_allocation,
                                           [&] { return freed_.mark_work(); }));
}

void* SymmetricHeap::register_buffer(void* buffer, std::size_t bytes, const void* preferred) {
  constexpr const char* kCall = "nvshmemx_buffer_register_symmetric";
  world_.agree_on_value(kCall, "size", [&] { return concat(bytes, " bytes"); });
  if (device_.heap_kind() != HeapKind::gpu_growing) {
    throw CollectiveError(Status::not_supported,
                          "only a heap in GPU memory made by CUDA VMM can register a buffer");
  }
  if (bytes == 0 || bytes % kHeapPage != 0) {
    throw CollectiveError(Status::invalid_value, "the size must be a multiple of ",
                          format_bytes(kHeapPage), ", not ", bytes);
  }
  const Bytes wish = to_wire(offset_of(preferred));
  const bool is_common = std::ranges::count(world_.allgather(kCall, [&] { return Bytes(wish); }),
                                            wish) == std::ssize(world_.pes());
  const auto offset = is_common && buffers_.allocate_at(offset_of(preferred), bytes)
                          ? offset_of(preferred)
                          : buffers_.allocate(bytes, kHeapPage);
  if (!offset) throw beyond_limit(bytes);
  Undo range([&] { buffers_.free(*offset); });
  const Segment segment = {*offset, bytes};
  add_segment(segment, [&] { mappings_.register_buffer(segment, buffer); });
  range.dismiss();
  return memory_.base() + segment.offset;
}

void SymmetricHeap::unregister_buffer(void* address, std::size_t bytes) {
  const std::size_t offset = offset_of(address);
  world_.agree_on_value("nvshmemx_buffer_unregister_symmetric", "buffer", [&] {
    if (buffers_.size_at(offset) != bytes) {
      throw Error(Status::invalid_value, "the ", bytes, " bytes at ", address,
                  " are not what nvshmemx_buffer_register_symmetric returned");
    }
    device_.operations().stop();
    return concat("the one at offset ", offset - layout_.buffers.offset);
  });
  network_.release({offset, bytes});
  publish_pages({offset, bytes});
  buffers_.free(offset);
}

std::size_t SymmetricHeap::offset_of(const void* address) const {
  return address_bits(address) - address_bits(memory_.base());
}

CollectiveError SymmetricHeap::beyond_limit(std::size_t bytes) const {
  const bool is_fixed = device_.heap_kind() == HeapKind::gpu_fixed;
  const std::size_t free = layout_.allocations.end() - allocations_.free_until(grown_to_);
  return CollectiveError(
      Status::out_of_memory, "cannot allocate ", format_bytes(bytes), "; ", format_bytes(free),
      " is free at the end of a heap that is limited to ", format_bytes(layout_.allocations.bytes),
      is_fixed ? " by NVSHMEM_SYMMETRIC_SIZE" : " by the memory's size or WARPSHMEM_MAX_HEAP_SIZE");
}

void SymmetricHeap::grow_for(std::size_t bytes, std::size_t alignment) {
  const std::size_t grown = grown_to_ - layout_.allocations.offset;
  // Segments that may not be joined are kept a page apart.
  const bool joins = memory_.joins_segments() || grown == 0;
  const std::size_t start = joins ? grown_to_ : grown_to_ + kHeapPage;
  const std::size_t placed = round_up(joins ? allocations_.free_until(start) : start, alignment);
  const std::size_t limit = layout_.allocations.end();
  if (placed > limit || bytes > limit - placed) throw beyond_limit(bytes);

  const std::size_t needed = round_up(placed + bytes, kHeapPage) - start;
  const std::size_t wanted = growth_step_ != 0
                                 ? round_up(needed, growth_step_)
                                 : std::max(needed, std::clamp(grown, kLeastGrowth, kMostGrowth));
  const std::size_t generous = std::min(wanted, limit - start);
  try {
    grow({start, generous});
  } catch (const CollectiveError&) {
    if (generous == needed) throw;
    grow({start, needed});
  }
}

void SymmetricHeap::grow(Segment segment) {
  if (device_.heap_kind() == HeapKind::host) {
    require_host_memory(world_, kGrowing, memory_, segment.bytes);
  }
  Undo rollback([&] { memory_.discard(segment); });
  const bool continues = segment.offset == grown_to_ && grown_to_ != layout_.allocations.offset;
  add_segment(segment,
              [&] { mappings_.commit(segment, continues ? PageUse::next : PageUse::first); });
  rollback.dismiss();
  // No allocation may have multicast addresses for only a part of it.
  const std::size_t gap = multicast_.extend(segment) ? 0 : kDefaultAlignment;
  allocations_.add(segment.offset + gap, segment.bytes - gap);
  grown_to_ = segment.end();
  log_info(Topic::mem, "the heap grew by ", format_bytes(segment.bytes), " to ",
           format_bytes(grown_to_ - layout_.allocations.offset));
}

void SymmetricHeap::add_segment(Segment segment, const std::function<void()>& place) {
  Undo rollback([&] { network_.release(segment); });
  Undo offer;
  const std::vector<Bytes> keys = world_.allgather(kGrowing, [&] {
    const std::lock_guard growing(mappings_.growth_mutex());
    place();
    offer = memory_.offer(segment);
    return network_.expose(segment);
  });
  world_.agree_on_status("mapping the grown heap", [&] {
    const std::lock_guard growing(mappings_.growth_mutex());
    for (std::size_t step = 0; step < keys.size(); ++step) {
      const std::size_t pe = (static_cast<std::size_t>(world_.rank()) + step) % keys.size();
      network_.attach(static_cast<int>(pe), segment, keys[pe]);
    }
  });
  rollback.dismiss();
  publish_pages(segment);
}

}  // namespace warpshmem
