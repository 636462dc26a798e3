// The copies and reductions of one phase at one level of a team's tree: between the program's
// buffers, the slots of the level's exchanges, and the stripe's buffer of values on their way.
#pragma once

#include "combine.h"
#include "slot.h"
#include "tree_flows.h"

namespace warpshmem {

/// What a member does at a level: the first two on the way up, and the others on the way down. An
/// exchange follows `offer` and `spread`. At the top, `collect` stores straight to the targets of
/// `spread`, which spares a pass over the data.
enum class Phase : uint8_t { offer, collect, spread, deliver };

/// Where a stripe has got to.
struct TreeCursor {
  size_t column;  ///< of the piece, within each slice
  size_t end;
  uint16_t exchange;  ///< the last that the level has begun
  uint8_t stripe;
  uint8_t level;
  Phase phase;
  bool waits;  ///< for that exchange
  bool is_first_piece;
};

/// Each exchange uses one of a partner's two slots, by the parity of its number.
template <class Call>
WARPSHMEM_INLINE char* slot_in(const Tree& tree, const TreeCursor& cursor,
                               const TreeFlows<Call>& flows, uint32_t box, unsigned sender,
                               unsigned receiver, unsigned exchange) {
  const unsigned index = (sender > receiver ? sender - 1 : sender) * 2 + exchange % 2;
  return tree.scratch +
         (cursor.stripe * tree.stripe_bytes + box + index * flows.level().slot_bytes + kSlotHeader);
}

template <class Member, class Call>
WARPSHMEM_INLINE SlotAtPeer<Member> slot_at(const Member& member, const Tree& tree,
                                            const TreeCursor& cursor, const TreeFlows<Call>& flows,
                                            unsigned partner, unsigned exchange) {
  const Level& level = flows.level();
  return {member, flows.pe(partner), cursor.stripe,
          slot_in(tree, cursor, flows, level.inbox, level.place, partner, exchange),
          slot_in(tree, cursor, flows, level.outbox, partner, level.place, exchange)};
}

template <class Member, class Call>
class TreeMoves {
 public:
  WARPSHMEM_INLINE TreeMoves(const Member& member, const Call& call, const Tree& tree,
                             const TreeCursor& cursor, const TreeFlows<Call>& flows)
      : member_(member), call_(call), tree_(tree), cursor_(cursor), flows_(flows) {}

  /// It does not synchronise the group. The other partners' turns come first, and then our own.
  WARPSHMEM_INLINE void run() const {
    WARPSHMEM_NO_UNROLL
    for (unsigned is_own = 0; is_own < 2; ++is_own) {
      const unsigned size = flows_.level().size;
      share_out(member_.group, is_own != 0 ? 1 : size - 1,
                [&](unsigned turn, const WARPSHMEM_AUTO_OR(typename Member::GroupType) & group) {
                  const unsigned partner = flows_.place() + (is_own != 0 ? 0 : turn + 1);
                  const Move move = plan(partner < size ? partner : partner - size);
                  if (move.range.bytes != 0 && move.targets != 0) execute(group, move);
                });
    }
  }

 private:
  static constexpr unsigned kNobody = TreeFlows<Call>::kNobody;

  /// Sources and targets are runs of partners. Our own place stands for our own memory.
  struct Move {
    Range range;
    unsigned first_source;
    unsigned first_target;
    unsigned sources = 1;
    unsigned targets = 1;
    unsigned skipped = kNobody;  ///< among the targets
  };

  /// The move that falls to `partner`'s turn.
  [[nodiscard]] WARPSHMEM_INLINE Move plan(unsigned partner) const {
    const unsigned me = flows_.place();
    const Phase phase = cursor_.phase;
    const bool is_first = cursor_.level == 0;
    const bool is_top = flows_.level().is_top;
    const bool is_up = phase <= Phase::collect;
    const bool sends = phase == Phase::offer || phase == Phase::spread;
    Move move = {{}, sends ? me : partner, sends ? partner : me};
    if (phase == Phase::spread && is_top) return move;
    if (phase == Phase::collect && flows_.transposes()) {
      move.range = flows_.part(partner);
      return move;
    }
    const bool is_own = (is_up ? flows_.origin() : flows_.goal()) == Holders::own;
    const bool is_pairwise = phase == Phase::offer || phase == Phase::deliver ||
                             (phase == Phase::spread && flows_.is_whole()) || (is_own && !is_top);
    if (partner != me) {
      if (flows_.transposes() && phase != Phase::offer) return move;
      if (is_pairwise) move.range = flows_.flow(is_up, move.first_source, move.first_target);
    } else if (phase == Phase::offer) {
      // Nothing comes back to the root of a broadcast.
      if (is_first && !flows_.is_whole() && me == flows_.served_place())
        move.range = flows_.everything();
    } else if (phase != Phase::deliver && flows_.is_owner(me)) {
      if (!is_pairwise) return plan_share();
      if (is_first && is_own) move.range = flows_.own_unit();
    }
    return move;
  }

  /// An owner's one move of its whole share.
  [[nodiscard]] WARPSHMEM_INLINE Move plan_share() const {
    const unsigned me = flows_.place();
    const unsigned root = flows_.root_place();
    Move move = {flows_.share(me), me, me};
    if (cursor_.phase == Phase::collect) {
      if (reduces(call_.kind)) move = {move.range, 0, me, flows_.level().size};
      if (is_from_root(call_.kind)) move.first_source = root;
      if (move.first_source == kNobody) move.targets = 0;
      if (!flows_.level().is_top) return move;
    }
    if (flows_.is_whole()) {
      if (is_to_root(call_.kind) && cursor_.level == 0 && me != root) move.targets = 0;
    } else if (is_to_root(call_.kind)) {
      move.first_target = root;
      if (root == kNobody) move.targets = 0;
    } else if (flows_.goal() == Holders::all) {
      move.first_target = 0;
      move.skipped = flows_.served_place();
      move.targets = flows_.level().size - (move.skipped == kNobody ? 0 : 1);
    }
    return move;
  }

  /// Our own copy of the piece from `start` on, which is where a unit starts if the call is sliced.
  [[nodiscard]] WARPSHMEM_INLINE char* here(bool is_source, uint32_t start) const {
    const Phase phase = cursor_.phase;
    const bool is_value =
        cursor_.level != 0 ||
        (is_source ? phase == Phase::spread : phase == Phase::collect && !flows_.level().is_top);
    if (is_value) {
      return tree_.scratch + (cursor_.stripe * tree_.stripe_bytes + start -
                              flows_.first_part().first * flows_.pitch());
    }
    char* const buffer =
        (is_source ? const_cast<char*>(call_.from()) : call_.to()) + cursor_.column;
    if (!scatters(call_.kind) && !gathers(call_.kind)) return buffer + start;
    if (!(is_source ? scatters(call_.kind) : gathers(call_.kind))) return buffer;
    const unsigned unit = start / flows_.pitch();
    return buffer + (flows_.level().is_top ? unit : tree_.rank_of_unit[unit]) * call_.bytes();
  }

  /// For the part of the move from `skip` bytes on.
  [[nodiscard]] WARPSHMEM_INLINE auto fan_at(const Move& move, uint32_t skip) const {
    return fan_of(
        move.sources,
        [this, &move, skip](unsigned i) -> const char* {
          const unsigned partner = move.first_source + i;
          if (partner == flows_.place()) return here(true, move.range.start + skip);
          return slot_in(tree_, cursor_, flows_, flows_.level().inbox, partner, flows_.place(),
                         cursor_.exchange) +
                 skip;
        },
        move.targets,
        [this, &move, skip](unsigned i) {
          const unsigned partner = move.first_target + i + (i >= move.skipped ? 1 : 0);
          if (partner == flows_.place()) return here(false, move.range.start + skip);
          return slot_at(member_, tree_, cursor_, flows_, partner, cursor_.exchange + 1U)
                     .payload() +
                 skip;
        },
        false);
  }

  template <class Group>
  WARPSHMEM_INLINE void execute(const Group& group, const Move& move) const {
    // In the program's buffers, the units of a sliced call lie apart.
    const bool goes_by_units = flows_.is_sliced() && cursor_.level == 0;
    const uint32_t pitch = goes_by_units ? flows_.pitch() : move.range.bytes;
    const uint32_t width = goes_by_units ? flows_.width() : pitch;
    const bool copies = !reduces(call_.kind) || cursor_.phase != Phase::collect;
    const auto reducer = call_.reducer(cursor_.level == 0, flows_.level().is_top);
#ifndef __CUDACC_RTC__  // which refuses a generic lambda even where it is discarded
    if constexpr (Member::kIsLibrary) {
      constexpr uint32_t kLeastRun = 2048;
      if (flows_.level().size <= kMostTabled && (pitch == move.range.bytes || pitch >= kLeastRun)) {
        WARPSHMEM_NO_UNROLL
        for (uint32_t skip = 0; skip < move.range.bytes; skip += pitch) {
          const auto choose = [&](auto take) { take(fan_at(move, skip)); };
          with_tabled_addresses(member_.group, choose, [&](const auto& fan) {
            if (copies) return copy_range(group, fan, width);
            reduce_range(group, fan, width, call_.extent.width, reducer);
          });
        }
        return;
      }
    }
#endif
    // Short code, as a program's kernel needs. It also suits many short units.
    for_each_vector(group, move.range.bytes, [&](unsigned place) {
      const unsigned offset = goes_by_units ? place % pitch : place;
      combine_vector(fan_at(move, place - offset), offset, vector_bytes(offset, width), reducer,
                     copies);
    });
  }

  const Member& member_;
  const Call& call_;
  const Tree& tree_;
  const TreeCursor& cursor_;
  const TreeFlows<Call>& flows_;
};

}  // namespace warpshmem
