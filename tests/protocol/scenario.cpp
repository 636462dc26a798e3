#include "tests/protocol/scenario.h"

#include <gtest/gtest.h>

#include <array>
#include <bit>

namespace warpshmem::testing {
namespace {

using Kind = Collective::Kind;

constexpr std::size_t kGuardBytes = 64;
constexpr std::array kKindNames = {"sync",     "barrier", "broadcast",     "fcollect",
                                   "alltoall", "reduce",  "reduce_scatter"};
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

Scenario::Scenario(Random& random, std::size_t members, Kind kind, Extent extent,
                   Placement placement)
    : call_{kind, kTeam, nullptr, nullptr, extent} {
  if (kind == Kind::broadcast) call_.root = static_cast<int>(random() % members);
  if (call_.reduces()) {
    call_.reduction = {ReduceOp::sum, kUnsignedTypes.at(std::countr_zero(extent.width))};
  }
  const auto skew = [&]() -> std::size_t {
    return placement == Placement::aligned ? 0 : random() % 16 / extent.width * extent.width;
  };
  const std::size_t slices = call_.gathers() || call_.scatters() ? members : 1;
  const std::size_t room = round_up(slices * extent.bytes(), 16) + 2 * kGuardBytes;
  to_ = kGuardBytes + skew();
  from_ = placement == Placement::in_place ? to_ : room + kGuardBytes + skew();
  const std::size_t image_bytes = from_ == to_ ? room : 2 * room;
  if (image_bytes > Machine::kDataBytes) throw std::length_error("the buffers exceed the heap");

  for (std::size_t rank = 0; rank < members; ++rank) before_.push_back(noise(random, image_bytes));
  after_ = before_;
  for (std::size_t rank = 0; rank < members; ++rank) compute_result(rank);
}

void Scenario::compute_result(std::size_t rank) {
  const std::size_t bytes = call_.bytes();
  char* const to = &after_[rank][to_];
  const auto source = [&](std::size_t member) {
    return &before_[member][from_ + (call_.scatters() ? rank * bytes : 0)];
  };
  if (call_.gathers()) {
    for (std::size_t member = 0; member < before_.size(); ++member) {
      std::memcpy(to + member * bytes, source(member), bytes);
    }
  } else if (call_.kind == Kind::broadcast) {
    std::memcpy(to, source(call_.root), bytes);
  } else if (call_.kind == Kind::reduce && rank != 0) {
    std::memcpy(to, &after_[0][to_], bytes);
  } else {
    std::memcpy(to, source(0), bytes);
    for (std::size_t member = 1; member < before_.size(); ++member) {
      add_elements(to, source(member), call_.extent);
    }
  }
}

void Scenario::play(const Pe& pe, unsigned shares) const {
  SCOPED_TRACE(::testing::Message() << shares << " shares");
  play(pe, [&](const Collective& call) {
    if (shares != 0) return pe.collective_in_shares(call, shares);
    EXPECT_EQ(pe.collective(call), NVSHMEMX_SUCCESS);
  });
}

void Scenario::play(const Pe& pe, const std::function<void(const Collective&)>& make_call) const {
  const Image& before = before_[pe.rank];
  Collective call = call_;
  call.destination = pe.data + to_;
  call.source = pe.data + from_;

  pe.group.sync();
  if (pe.is_last_thread()) std::memcpy(pe.data, before.data(), before.size());
  make_call(call);
  if (!pe.is_last_thread()) return;

  // In place, a reduce-scatter may use the member's own slice as scratch space.
  if (call.kind == Kind::reduce_scatter && to_ == from_ && pe.rank != 0) {
    const std::size_t own = from_ + pe.rank * call.bytes();
    std::memcpy(pe.data + own, &before[own], call.bytes());
  }
  EXPECT_EQ(first_difference(after_[pe.rank], pe.data), kSame)
      << kKindNames.at(static_cast<std::size_t>(call.kind)) << " of " << call.extent.count << " x "
      << call.extent.width << " bytes from offset " << from_ << " to " << to_ << ", root "
      << call.root << ", on rank " << pe.rank;
}

}  // namespace warpshmem::testing
