#include "core/monitor/stall_texts.h"

#include <array>
#include <vector>

#include "runtime/base/text.h"
#include "warpshmem/collectives/ll_protocol.h"

namespace warpshmem {
namespace {

/// In a team that is not flat, the one PE on which the next step depends.
std::vector<int> absent_members(const TeamState& team, const TeamShape& shape,
                                const WordReader& read,
                                const std::function<bool(unsigned mailbox)>& has_come) {
  for (unsigned i = 0; i < smaller<unsigned>(shape.steps, kMaxSteps); ++i) {
    const Step step = value_of(team.schedule[i], read);
    if (step.action != Step::Action::send && !has_come(step.mailbox % kTeamMailboxes))
      return {step.pe};
  }
  std::vector<int> absent;
  for (int rank = 0; shape.steps == 0 && rank < smaller<int>(shape.size, kMaxCluster); ++rank) {
    if (rank != shape.rank && !has_come(static_cast<unsigned>(rank))) {
      absent.push_back(value_of(team.members[rank], read));
    }
  }
  return absent;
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
  const std::uint64_t syncs = value_of(team.syncs, read);
  const unsigned row = shape.steps == 0 ? 0 : TeamState::row_of(syncs);
  const auto has_synced = [&](std::size_t mailbox) {
    return value_of(team.flags[row][mailbox], read) >= syncs;
  };
  const Fetch fetch = value_of(team.last_fetch, read);
  const bool awaits_root = fetch.sync == syncs && !has_synced(fetch.root % kMaxCluster);
  std::vector<int> absent = absent_members(team, shape, read, [&](unsigned mailbox) {
    return awaits_root ? mailbox != fetch.root : has_synced(mailbox);
  });
  if (!absent.empty()) return concat(name_pes(absent), " in sync ", syncs);

  const std::uint32_t exchanges = value_of(team.exchanges, read);
  if (exchanges == 0) return {};
  const std::uint32_t tag = exchanges | kTagPeriod;
  const unsigned packets =
      kMailboxPackets * (shape.steps == 0 ? mailboxes_of_member(shape.size) : 1);
  absent = absent_members(team, shape, read, [&](std::size_t writer) {
    return value_of(team.inboxes[tag % 2][writer * packets].halves[0].low, read) >> 32 == tag;
  });
  return absent.empty() ? "" : concat(name_pes(absent), " in small collective ", exchanges);
}

}  // namespace warpshmem
