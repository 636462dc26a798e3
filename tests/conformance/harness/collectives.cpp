#include "tests/conformance/harness/collectives.h"

#include <algorithm>
#include <numeric>

namespace conformance {
namespace {

constexpr int kOperators = 7;

bool reduces(Op op) { return within(op, Op::and_reduce, Op::prod_reducescatter); }
bool scatters(Op op) { return within(op, Op::and_reducescatter, Op::prod_reducescatter); }

Operator operator_of(Op op) {
  return Operator((static_cast<int>(op) - static_cast<int>(Op::and_reduce)) % kOperators);
}

size_t dst_slices(Op op, int size) { return op == Op::fcollect || op == Op::alltoall ? size : 1; }
size_t src_slices(Op op, int size) { return op == Op::alltoall || scatters(op) ? size : 1; }

std::string describe(Scope scope, const Collective& call) {
  using std::to_string;
  constexpr const char* kPlacements[] = {"", ", dst == src", ", in its own slice"};
  return spelling(scope, call.op, call.element) + "(count " + to_string(call.count) + ", skews " +
         to_string(call.dst_skew) + " and " + to_string(call.src_skew) +
         kPlacements[static_cast<int>(call.placement)] + ")";
}

}  // namespace

int Team::rank() const {
  const auto found = std::ranges::find(members, me());
  return found == members.end() ? -1 : static_cast<int>(found - members.begin());
}

Team world() {
  Team team{NVSHMEM_TEAM_WORLD, std::vector<int>(pes())};
  std::iota(team.members.begin(), team.members.end(), 0);
  return team;
}

Team split(const Team& parent, int start, int stride, int size) {
  Team team{NVSHMEM_TEAM_WORLD, {}};
  for (int i = 0; i < size; ++i) team.members.push_back(parent.members.at(start + i * stride));
  EXPECT_EQ(
      nvshmem_team_split_strided(parent.handle, start, stride, size, nullptr, 0, &team.handle), 0);
  EXPECT_EQ(team.handle == NVSHMEM_TEAM_INVALID, team.rank() < 0);
  return team;
}

std::vector<Collective> each_family(size_t bytes) {
  std::vector<Collective> calls;
  for (const Op op :
       {Op::broadcast, Op::fcollect, Op::alltoall, Op::sum_reduce, Op::sum_reducescatter}) {
    calls.push_back({.op = op, .count = bytes / size_of(usual_element(op)), .root = random_bits()});
  }
  return calls;
}

size_t Collectives::Placed::dst(int rank) const {
  return dst_slot + (placement == Placement::own_slice && scatters(op) ? rank * slice() : 0);
}

size_t Collectives::Placed::src(int rank) const {
  return src_slot + (placement == Placement::own_slice && op == Op::fcollect ? rank * slice() : 0);
}

Collectives::Collectives(Scope scope, Team team, const std::vector<Collective>& calls, Reuse reuse)
    : scope_(scope), team_(std::move(team)), reuse_(reuse), buffer_(place(calls)) {}

// Slots have room for a team of all PEs, so that the layout is the same on all of them.
Layout Collectives::place(const std::vector<Collective>& calls) {
  Layout layout;
  for (const Collective& call : calls) {
    const std::string name = describe(scope_, call);
    const size_t size = size_of(call.element);
    const size_t dst_bytes = dst_slices(call.op, pes()) * call.count * size;
    const size_t src_bytes = src_slices(call.op, pes()) * call.count * size;
    const size_t larger = std::max(dst_bytes, src_bytes);
    const bool apart = call.placement == Placement::apart;
    Placed placed{call, 0, 0, 0, 0};
    placed.dst_slot =
        layout.add("dst of " + name, apart ? dst_bytes : larger, call.dst_skew * size);
    placed.src_slot =
        apart ? layout.add("src of " + name, src_bytes, call.src_skew * size) : placed.dst_slot;
    if (reuse_ == Reuse::at_once) {
      placed.saved = layout.add("the saved result of " + name, dst_bytes);
      placed.junk = layout.add("junk", larger);
    }
    placed_.push_back(placed);
  }
  return layout;
}

// With many PEs, random operands would drive `and`, `or` and a real product to one value or out of
// range. So for those only a few PEs, different for each index, give more than the identity.
uint64_t Collectives::operand(const Placed& call, int pe, size_t index) const {
  const Operator how = operator_of(call.op);
  const uint64_t bits = noise_.word(pe, call.src_slot + index);
  const auto speaks = [&] { return (pe + index) % pes() < 3; };
  if (how == Operator::bit_and) return truncated(call.element, speaks() ? bits : ~uint64_t{0});
  if (how == Operator::bit_or) return truncated(call.element, speaks() ? bits : 0);
  if (how != Operator::prod) return summand(call.element, bits);
  if (!is_real(call.element)) return truncated(call.element, bits | 1);
  const double magnitude = speaks() ? 0.5 * static_cast<double>(1 + bits / 2 % 6) : 1;
  return from_real(call.element, bits % 2 == 0 ? magnitude : -magnitude);
}

void Collectives::prepare() {
  noise_ = Noise();
  Bytes image = noise_.bytes(me(), 0, buffer_.size());
  for (const Placed& call : placed_) {
    if (!reduces(call.op) || team_.rank() < 0) continue;
    const size_t size = size_of(call.element);
    for (size_t i = 0; i < call.count * src_slices(call.op, team_.size()); ++i) {
      store(image, call.src_slot + i * size, operand(call, me(), i), call.element);
    }
  }
  before_ = buffer_.reset(std::move(image));
}

Program Collectives::program() const {
  const int rank = team_.rank();
  if (rank < 0) return {pause(0)};
  Program program;
  for (const Placed& call : placed_) {
    uint8_t* const dst = buffer_.at(call.dst(rank));
    uint8_t* const src = buffer_.at(call.src(rank));
    program.push_back({.op = call.op,
                       .element = call.element,
                       .team = team_.handle,
                       .dst = dst,
                       .src = src,
                       .count = call.count,
                       .pe = static_cast<int>(call.root % team_.size())});
    if (reuse_ == Reuse::never) continue;
    const size_t dst_bytes = call.slice() * dst_slices(call.op, team_.size());
    const size_t src_bytes = call.slice() * src_slices(call.op, team_.size());
    program.push_back(local_copy(src, buffer_.at(call.junk), src_bytes));
    program.push_back(local_copy(buffer_.at(call.saved), dst, dst_bytes));
    program.push_back(local_copy(dst, buffer_.at(call.junk), dst_bytes));
  }
  return program;
}

Bytes Collectives::reduced(const Placed& call) const {
  Bytes result(call.slice());
  const size_t first = scatters(call.op) ? team_.rank() * call.count : 0;
  for (size_t i = 0; i < call.count; ++i) {
    uint64_t total = operand(call, team_.members.front(), first + i);
    for (const int pe : std::span(team_.members).subspan(1)) {
      total = combine(call.element, operator_of(call.op), total, operand(call, pe, first + i));
    }
    store(result, i * size_of(call.element), total, call.element);
  }
  return result;
}

Bytes Collectives::result_of(const Placed& call) const {
  if (reduces(call.op)) return reduced(call);
  const size_t slice = call.slice();
  if (call.op == Op::broadcast) {
    return noise_.bytes(team_.members[call.root % team_.size()], call.src_slot, slice);
  }
  Bytes result(slice * team_.size());
  const size_t mine = call.op == Op::alltoall ? team_.rank() * slice : 0;
  for (int rank = 0; rank < team_.size(); ++rank) {
    paste(result, rank * slice, noise_.bytes(team_.members[rank], call.src(rank) + mine, slice));
  }
  return result;
}

testing::AssertionResult Collectives::verify(const Program& done) const {
  for (const Call& call : done) {
    if (within(call.op, Op::broadcast, Op::prod_reducescatter) && call.result != 0) {
      return testing::AssertionFailure()
             << spelling(scope_, call.op, call.element) << " returned " << call.result;
    }
  }
  const int rank = team_.rank();
  if (rank < 0) return buffer_.holds(before_);
  Bytes expected = before_;
  for (const Placed& call : placed_) {
    if (scatters(call.op) && call.placement == Placement::same_address) {
      // What follows the result in the source is unspecified.
      platform::copy(&expected[call.src_slot], buffer_.at(call.src_slot),
                     call.slice() * team_.size());
    }
    const Bytes result = result_of(call);
    paste(expected, reuse_ == Reuse::never ? call.dst(rank) : call.saved, result);
    if (reuse_ == Reuse::never) continue;
    const auto junk = std::span(before_).subspan(call.junk);
    paste(expected, call.src(rank), junk.first(call.slice() * src_slices(call.op, team_.size())));
    paste(expected, call.dst(rank), junk.first(result.size()));
  }
  return buffer_.holds(expected);
}

testing::AssertionResult Collectives::check(Shape shape) {
  prepare();
  return verify(run(scope_, program(), shape));
}

}  // namespace conformance
