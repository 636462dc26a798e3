#include "tests/protocol/scenario.h"

#include <gtest/gtest.h>

#include <array>
#include <bit>

#include "core/monitor/call_texts.h"

namespace warpshmem::testing {
namespace {

constexpr std::size_t kGuardBytes = 64;
constexpr std::array kUnsignedTypes = {ElementType::u8, ElementType::u16, ElementType::u32,
                                       ElementType::u64};

/// Adds little-endian integers a byte at a time.
void add_elements(char* total, const char* term, Extent extent) {
  for (std::size_t element = 0; element < extent.bytes(); element += extent.width) {
    unsigned carry = 0;
    for (std::size_t i = element; i < element + extent.width; ++i, carry >>= 8) {
      carry += static_cast<unsigned char>(total[i]) + static_cast<unsigned char>(term[i]);
      total[i] = static_cast<char>(carry);
    }
  }
}

}  // namespace

Scenario::Scenario(Random& random, std::size_t members, CallKind kind, Extent extent,
                   Placement placement)
    : call_{kind, kTeam, nullptr, nullptr, extent} {
  if (is_from_root(kind) || is_to_root(kind)) call_.root = static_cast<int>(random() % members);
  call_.reduction = {reduces(kind) ? ReduceOp::sum : ReduceOp{},
                     kUnsignedTypes.at(std::countr_zero(extent.width))};
  const bool differ = placement >= Placement::assorted;
  const Random common(random());
  for (std::size_t rank = 0; rank < members; ++rank) {
    Random own = differ ? Random(random()) : common;
    Memory& memory = memories_.emplace_back(
        draw_memory(own, rank, members, differ ? static_cast<Placement>(own() % 4) : placement));
    const std::size_t shift = differ ? own() % 5 * 16 : 0;
    memory.to += shift;
    memory.from += shift;
    memory.is_symmetric = placement != Placement::anywhere || own() % 3 != 0;
    memory.before = memory.after = memory.ordinary = noise(random, memory.before.size() + shift);
    if (memory.before.size() > Machine::kDataBytes)
      throw std::length_error("the buffers exceed the heap");
  }
  for (std::size_t rank = 0; rank < members; ++rank) compute_result(rank);
}

Scenario::Memory Scenario::draw_memory(Random& random, std::size_t rank, std::size_t members,
                                       Placement placement) const {
  const auto skew = [&]() -> std::size_t {
    return placement == Placement::aligned
               ? 0
               : random() % 16 / call_.extent.width * call_.extent.width;
  };
  const bool is_gathered = gathers(call_.kind);
  const bool is_scattered = scatters(call_.kind);
  const std::size_t slices = is_gathered || is_scattered ? members : 1;
  const std::size_t room = round_up(slices * call_.bytes(), 16) + 2 * kGuardBytes;
  const bool is_apart = placement <= Placement::unaligned;
  Memory memory = {kGuardBytes + skew(), 0, true, Image(is_apart ? 2 * room : room), {}, {}};
  memory.from = is_apart ? room + kGuardBytes + skew() : memory.to;
  if (placement == Placement::own_slice && is_gathered != is_scattered) {
    (is_gathered ? memory.from : memory.to) += rank * call_.bytes();
  }
  return memory;
}

void Scenario::compute_result(std::size_t rank) {
  const CallKind kind = call_.kind;
  const std::size_t bytes = call_.bytes();
  if (is_to_root(kind) && static_cast<int>(rank) != call_.root) return;
  char* const to = &memories_[rank].after[memories_[rank].to];
  const auto source = [&](std::size_t member) {
    return &memories_[member].before[memories_[member].from + (scatters(kind) ? rank * bytes : 0)];
  };
  if (gathers(kind)) {
    for (std::size_t member = 0; member < memories_.size(); ++member) {
      std::memcpy(to + member * bytes, source(member), bytes);
    }
  } else if (is_from_root(kind)) {
    std::memcpy(to, source(call_.root), bytes);
  } else if (kind == CallKind::reduce && rank != 0) {
    std::memcpy(to, &memories_[0].after[memories_[0].to], bytes);
  } else {
    std::memcpy(to, source(0), bytes);
    for (std::size_t member = 1; member < memories_.size(); ++member) {
      add_elements(to, source(member), call_.extent);
    }
  }
}

void Scenario::play(const Pe& pe, Player player) const {
  const Memory& memory = memories_[pe.rank];
  char* const data = memory.is_symmetric ? pe.data : memory.ordinary.data();
  Collective call = call_;
  call.destination = data + memory.to;
  call.source = data + memory.from;

  pe.group.sync();
  if (pe.is_last_thread()) std::memcpy(data, memory.before.data(), memory.before.size());
  EXPECT_EQ(pe.collective(call, player), NVSHMEMX_SUCCESS);
  if (!pe.is_last_thread()) return;

  // If both buffers start together, a reduce-scatter may use the member's own slice as scratch.
  if (call.kind == CallKind::reduce_scatter && memory.to == memory.from && pe.rank != 0) {
    const std::size_t own = memory.from + pe.rank * call.bytes();
    std::memcpy(data + own, &memory.before[own], call.bytes());
  }
  EXPECT_EQ(first_difference(memory.after, data), kSame)
      << describe_call(signature_of(call, Scope::host)) << ", player " << static_cast<int>(player)
      << ", from offset " << memory.from << " to " << memory.to
      << (memory.is_symmetric ? "" : " outside the heap") << ", on rank " << pe.rank;
}

}  // namespace warpshmem::testing
