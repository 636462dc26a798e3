// Copies by the TMA, through shared memory that a block has given for it. One thread then keeps as
// many bytes in flight as a whole block does by loads. `Unit` has the members of Tma.
#pragma once

#include "../primitives/tma.h"
#include "copy.h"

namespace warpshmem {

/// The start of the TMA scratch. The stages follow it.
struct alignas(sizeof(Vector)) Staging {
  /// A stage costs its thread 0.1 to 0.2 us whatever its size, so few large ones do best (the
  /// tma-put cases of warpshmem-perf on an H100).
  static constexpr unsigned kStages = 4;
  static constexpr unsigned kLine = 128;  ///< the room for this struct, and the unit of a stage

  uint64_t barriers[kStages];
  uint32_t lock;
  uint32_t stage_bytes;
};
static_assert(sizeof(Staging) <= Staging::kLine);

/// The most that we ask for leaves a kernel 7 KiB within the 48 KiB that need no attribute.
WARPSHMEM_INLINE constexpr int smem_bytes_for(nvshmemx_smem_amount_t amount) {
  const unsigned stage_bytes = amount == NVSHMEMX_SMEM_BARRIERS_ONLY ? 0
                               : amount == NVSHMEMX_SMEM_MINIMUM     ? 2 << 10
                                                                     : 10 << 10;
  return static_cast<int>(Staging::kLine + Staging::kStages * stage_bytes);
}

/// NVSHMEM's amounts, which some of its programs have compiled in.
WARPSHMEM_INLINE constexpr int nvshmem_smem(nvshmemx_smem_amount_t amount) {
  return amount == NVSHMEMX_SMEM_BARRIERS_ONLY ? 1152
         : amount == NVSHMEMX_SMEM_MINIMUM     ? 32 << 10
                                               : 64 << 10;
}

/// Where a block's threads find the TMA scratch. Shared memory starts with any contents, so the
/// record holds only while it has the block's tag.
template <class Unit>
class TmaScratch {
 public:
  /// Replaces any earlier scratch. Too few bytes for the barriers leave the block with none.
  static WARPSHMEM_INLINE void set(void* memory, size_t bytes) {
    const size_t padding = (0 - address_bits(memory)) % alignof(Staging);
    if (bytes < padding + Staging::kLine) {
      record() = {};
      return;
    }
    auto* const staging = reinterpret_cast<Staging*>(static_cast<char*>(memory) + padding);
    const auto lines = static_cast<uint32_t>((bytes - padding) / Staging::kLine - 1);
    staging->lock = 0;
    staging->stage_bytes = lines / Staging::kStages * Staging::kLine;
    record() = {Unit::block_tag(), staging};
  }

  /// Null if the block has given none.
  static WARPSHMEM_INLINE Staging* find() {
    return record().tag == Unit::block_tag() ? record().staging : nullptr;
  }

 private:
  struct Record {
    uint64_t tag;
    Staging* staging;
  };
  static WARPSHMEM_INLINE Record& record() { return Unit::template of_block<Record>(); }
};

/// From global to global memory, with all stages but one loading while that one is stored.
template <class Unit>
WARPSHMEM_INLINE void pass_through_stages(Staging& staging, char* to, const char* from,
                                          size_t bytes) {
  constexpr unsigned kStages = Staging::kStages;
  const size_t step = staging.stage_bytes;
  const auto room = [&](unsigned stage) {
    return advance(&staging, Staging::kLine + stage * step);
  };
  const auto piece = [&](size_t offset) {
    return static_cast<uint32_t>(smaller(step, bytes - offset));
  };
  const auto load = [&](unsigned stage, size_t offset) {
    Unit::load(room(stage), from + offset, piece(offset), &staging.barriers[stage]);
  };
  WARPSHMEM_NO_UNROLL
  for (unsigned stage = 0; stage < kStages - 1 && stage * step < bytes; ++stage) {
    load(stage, stage * step);
  }
  unsigned turn = 0;
  WARPSHMEM_NO_UNROLL
  for (size_t offset = 0; offset < bytes; offset += step, ++turn) {
    const unsigned stage = turn % kStages;
    Unit::await_load(&staging.barriers[stage], turn / kStages % 2);
    Unit::store(to + offset, room(stage), piece(offset));
    if (const size_t ahead = offset + (kStages - 1) * step; ahead < bytes) {
      Unit::await_earlier_sources();
      load((turn + kStages - 1) % kStages, ahead);
    }
  }
  Unit::await_stores();
}

/// One thread's whole copy. False, with nothing copied, if there is no scratch, another thread is
/// using it, or its stages hold less than `least_staged`.
template <class Unit>
WARPSHMEM_INLINE bool move_by_tma(char* to, const char* from, size_t bytes, unsigned least_staged) {
  Staging* const staging = TmaScratch<Unit>::find();
  const Space destination = Unit::space_of(to);
  const Space source = Unit::space_of(from);
  if (staging == nullptr || destination == Space::other || source == Space::other) return false;
  if (source == Space::shared) {
    Unit::fence();
    Unit::store(to, from, static_cast<uint32_t>(bytes));
    Unit::await_stores();
    Unit::fence();
    return true;
  }
  const bool is_staged = destination == Space::global;
  if (is_staged && Staging::kStages * staging->stage_bytes < least_staged) return false;
  if (!Unit::try_lock(&staging->lock)) return false;
  for (uint64_t& barrier : staging->barriers) Unit::open(&barrier);
  Unit::fence();
  if (is_staged) {
    pass_through_stages<Unit>(*staging, to, from, bytes);
  } else {
    Unit::load(to, from, static_cast<uint32_t>(bytes), staging->barriers);
    Unit::await_load(staging->barriers, 0);
  }
  Unit::fence();
  for (uint64_t& barrier : staging->barriers) Unit::close(&barrier);
  Unit::unlock(&staging->lock);
  return true;
}

/// Like copy(), if the TMA can do it and is likely to be faster; otherwise false for all threads of
/// the group. One end is in global memory. The copy is over when it returns, so fences and quiets
/// cover it as they cover stores. The group synchronises before and after.
template <class Unit, class Source, class Group>
WARPSHMEM_INLINE bool copy_by_tma(const Group& group, void* destination, const void* source,
                                  size_t bytes) {
  // Threads move this much for each trip to memory. The TMA starts with one trip and ends with
  // another, and must have more in flight to make up for them.
  const unsigned by_threads = group.size() * kLoadsInFlight<Group> * unsigned{sizeof(Vector)};
  char* const to = static_cast<char*>(destination);
  const char* const from = static_cast<const char*>(source);
  if (bytes < size_t{4} * by_threads) return false;
  if ((address_bits(to) ^ address_bits(from)) % sizeof(Vector) != 0) return false;

  if (group.size() > 1) {
    Unit::fence();  // by each thread that may have written the source
    group.sync();
  }
  const auto head = static_cast<unsigned>((0 - address_bits(to)) % sizeof(Vector));
  const size_t body = (bytes - head) / sizeof(Vector) * sizeof(Vector);
  const bool has_moved =
      group.rank() == 0 && move_by_tma<Unit>(to + head, from + head, body, 2 * by_threads);
  if (!group.any(has_moved)) return false;
  copy_edges<Source>(group, to, from, bytes, head, body);
  return true;
}

}  // namespace warpshmem
