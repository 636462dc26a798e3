#include "core/monitor/stall_texts.h"

#include <array>
#include <vector>

#include "core/monitor/call_texts.h"
#include "runtime/base/text.h"
#include "warpshmem/collectives/flags.h"

namespace warpshmem {
namespace {

std::string in_exchange(const std::vector<int>& absent, Signature call, unsigned number) {
  return absent.empty()
             ? ""
             : concat(name_pes(absent), " in ", describe_call(call), " (exchange ", number, ")");
}

std::string describe_flags(const TeamState& team, const Stripe& stripe, const TeamShape& shape,
                           const WordReader& read) {
  const Turn turn(value_of(stripe.turn, read));
  const auto call_of = [&](int rank) {
    return value_of(stripe.flags[turn.row()][rank].call, read);
  };
  std::vector<int> absent;
  for (int rank = 0; rank < smaller<int>(shape.size, kMostFlat); ++rank) {
    if (!turn.is_stamp_of(call_of(rank))) absent.push_back(value_of(team.members[rank], read));
  }
  const Vector own = call_of(shape.rank % static_cast<int>(kMostFlat));
  return in_exchange(absent, {own.low & kNewsMask, own.high & kNewsMask},
                     static_cast<unsigned>(turn.stamp(0, 0).low >> kNewsBits));
}

/// Only the partners of one level are known to be absent, and they may be waiting for others.
std::string describe_tree(const TeamState& team, unsigned stripe, const WordReader& read) {
  const unsigned row = value_of(team.tree.flags_in_row, read);
  for (unsigned index = 0; index < kMostLevels; ++index) {
    const Level level = value_of(team.tree.levels[index], read);
    const unsigned number = value_of(team.stripes[stripe].exchanges[index], read);
    std::vector<int> absent;
    for (unsigned partner = 0; partner < level.size; ++partner) {
      const std::uint64_t& flag =
          team.tree_flags[(stripe * 2 + number % 2) * row + level.first_partner + partner];
      if (partner == level.place || value_of(flag, read) >> kNewsBits == number) continue;
      absent.push_back(value_of(team.tree.partners[level.first_partner + partner].pe, read));
    }
    if (!absent.empty())
      return in_exchange(absent, value_of(team.stripes[stripe].call, read), number);
  }
  return {};
}

std::string describe_pair(const TeamState& team, unsigned stripe, unsigned peer,
                          const WordReader& read) {
  const Pairs pairs = value_of(team.pairs, read);
  const Pair end = value_of(pairs.ends[peer * pairs.strands + stripe % pairs.strands], read);
  return concat("PE ", value_of(team.members[peer], read), " in a send or receive (after ",
                end.sent, " pieces out and ", end.taken, " in)");
}

}  // namespace

std::string describe_wait(const StuckWait& wait, const DeviceState& state, const char* origin) {
  constexpr std::array kRelations = {"==", "!=", ">", "<=", "<", ">="};
  const auto number = [&](std::uint64_t bits) {
    const unsigned unused = 64 - 8U * wait.width;
    return wait.is_signed ? concat(static_cast<std::int64_t>(bits << unused) >> unused)
                          : concat(bits);
  };
  const std::string place =
      state.is_symmetric(wait.word)
          ? concat("heap offset ", static_cast<const char*>(wait.word) - origin, " (", wait.word,
                   ")")
          : concat(wait.word, ", outside the heap,");
  const bool is_one = wait.alternatives == 1;
  return concat(is_one ? "the word at " : concat("one of ", wait.alternatives, " words from "),
                place, " to be ", kRelations.at(wait.comparison), " ", number(wait.wanted), "; ",
                is_one ? "it" : "the first", " is ", number(wait.seen));
}

std::string describe_collective(const TeamState& team, const WordReader& read) {
  const TeamShape shape = value_of(team.shape, read);
  if (shape.size == 0) return {};
  std::string text;
  for (unsigned index = 0; index < kMostStripes && text.empty(); ++index) {
    const Stripe& stripe = team.stripes[index];
    const unsigned peer = value_of(stripe.message_peer, read);
    if (value_of(stripe.is_locked, read) != 0) {
      text = shape.is_flat ? describe_flags(team, stripe, shape, read)
                           : describe_tree(team, index, read);
    } else if (peer != 0 && static_cast<int>(peer) - 1 != shape.rank) {
      text = describe_pair(team, index, peer - 1, read);
    }
  }
  return text;
}

}  // namespace warpshmem
