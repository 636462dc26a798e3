// The collectives of a team that is not flat: each piece of a stripe sweeps up the team's tree and
// down again, through slots in scratch memory (see tree_flows.h for what goes where).
//
// In an exchange, every partner of a level sends every other one message: a payload, which may be
// empty, and a flag with the call's signature. Nobody can fill a slot for exchange n + 2 before all
// have entered n + 1, and so have finished with n. That is all the flow control there is.
//
// Terms are combined in the order of the partners, whatever the size. So the order of a sum depends
// only on the tree, which follows from the team and from which of its members share a node.
#pragma once

#include "stripes.h"
#include "tree_moves.h"

namespace warpshmem {

/// A program for stripes.h.
template <class Member, class Call>
class Sweep {
 public:
  using Cursor = TreeCursor;

  /// `tree` is the team's, or a copy of it.
  WARPSHMEM_INLINE Sweep(const Member& member, const Call& call, const Tree& tree)
      : member_(member), call_(call), tree_(tree) {}

  /// With an empty span, the members only meet and compare their calls.
  [[nodiscard]] WARPSHMEM_INLINE Cursor begin(unsigned stripe, Span span) const {
    Stripe& state = member_.team.stripes[stripe];
    if (member_.group.rank() == 0) state.call = signature();
    return {span.offset,
            span.offset + span.bytes,
            state.exchanges[0],
            static_cast<uint8_t>(stripe),
            0,
            Phase::offer,
            false,
            true};
  }

  [[nodiscard]] WARPSHMEM_INLINE unsigned poll(const Cursor& cursor) const {
    if (!cursor.waits) return kReady;
    const TreeFlows<Call> flows(call_, tree_, 1, cursor.level, 0);
    WARPSHMEM_NO_UNROLL
    for (unsigned partner = member_.group.rank(); partner < flows.level().size;
         partner += member_.group.size()) {
      if (partner == flows.place()) continue;
      const uint64_t flag = load_acquire(&flag_of(cursor, flows, partner), 8);
      if (flag >> kNewsBits != cursor.exchange) return 0;
      // A sync sends nothing but its flags.
      Signature theirs = {};
      if ((flag & kNewsMask) != 0) {
        theirs = signature_before(slot_in(tree_, cursor, flows, flows.level().inbox, partner,
                                          flows.place(), cursor.exchange));
      }
      const Signature ours = signature();
      if (theirs.count != ours.count || theirs.form != ours.form) {
        member_.refuse_mismatch(ours, flows.pe(partner), theirs);
      }
    }
    return kReady;
  }

  WARPSHMEM_INLINE void inspect(const Cursor& /*cursor*/) const {}

  WARPSHMEM_INLINE bool step(Cursor& cursor, unsigned /*news*/) const {
    WARPSHMEM_NO_UNROLL
    while (true) {
      const TreeFlows<Call> flows = flows_at(cursor);
      if constexpr (Call::kHasPayload) {
        if (flows.width() != 0) move_data(cursor, flows);
      }
      member_.group.sync();
      const Phase phase = cursor.phase;
      const unsigned level = cursor.level;
      if (phase == Phase::offer || phase == Phase::spread) {
        const bool is_up = phase == Phase::offer;
        cursor.phase = is_up ? Phase::collect : Phase::deliver;
        cursor.waits = is_up ? flows.exchanges_up(cursor.is_first_piece) : flows.exchanges_down();
        if (cursor.waits) break;
      } else if (phase == Phase::collect) {
        cursor.phase = flows.goes_up() ? Phase::offer : Phase::spread;
        if (flows.goes_up()) ++cursor.level;
      } else if (level != 0) {
        cursor.phase = Phase::spread;
        --cursor.level;
      } else {
        cursor.column += flows.width();
        if (cursor.column == cursor.end) return false;
        cursor.phase = Phase::offer;
        cursor.is_first_piece = false;
      }
      if (cursor.level != level) {
        cursor.exchange = member_.team.stripes[cursor.stripe].exchanges[cursor.level];
      }
    }
    ++cursor.exchange;
    return true;
  }

  WARPSHMEM_INLINE void publish(const Cursor& cursor) const {
    using Poster = typename PosterOf<typename Member::GroupType>::type;
    const auto& group = member_.group;
    if (has_given_up(member_.abort_flag())) return;
    if (group.rank() == 0) {
      member_.team.stripes[cursor.stripe].exchanges[cursor.level] = cursor.exchange;
    }
    const bool is_signed = moves_data(call_.kind);
    const auto post = [&](const TreeFlows<Call>& flows, unsigned partner,
                          const SlotAtPeer<Member>& slot) {
      const Range range = flows.flow(cursor.phase == Phase::collect, flows.place(), partner);
      slot.post(Poster{}, is_signed, range.bytes, flag_of(cursor, flows, flows.place()),
                flag_value(cursor));
    };
    if (!is_signed && group.rank() < tree_.levels[cursor.level].size) release_fence();
    for_each_slot(
        cursor, group.rank(), group.size(),
        [&](const TreeFlows<Call>& flows, unsigned partner, const SlotAtPeer<Member>& slot) {
          if (is_signed) slot.sign(signature());
          if (slot.is_mapped()) {
            if (is_signed) release_fence();
            slot.set_mapped(flag_of(cursor, flows, flows.place()), flag_value(cursor));
          } else if constexpr (Poster::kLanes == 1) {
            post(flows, partner, slot);
          }
        });
    if constexpr (Poster::kLanes > 1) {
      group.sync();
      for_each_slot(
          cursor, group.rank() / Poster::kLanes, group.size() / Poster::kLanes,
          [&](const TreeFlows<Call>& flows, unsigned partner, const SlotAtPeer<Member>& slot) {
            if (!slot.is_mapped()) post(flows, partner, slot);
          });
    }
  }

 private:
  WARPSHMEM_INLINE void move_data(Cursor& cursor, const TreeFlows<Call>& flows) const {
    if constexpr (Member::kIsLibrary) {
      TreeMoves<Member, Call>(member_, call_, tree_, cursor, flows).run();
    } else {
      // A program's kernel has no registers for the cursor. Its call has only the first stripe.
      member_.group.sync();
      save_cursor(member_, 0, cursor);
      member_.group.sync();
      const auto& saved = saved_cursor<Cursor>(member_, 0);
      TreeMoves<Member, Call>(member_, call_, tree_, saved, flows).run();
      cursor = saved;
    }
  }

  [[nodiscard]] WARPSHMEM_INLINE Signature signature() const {
    return signature_of(call_, kScope<typename Member::GroupType>);
  }
  [[nodiscard]] WARPSHMEM_INLINE TreeFlows<Call> flows_at(const Cursor& cursor) const {
    return {call_, tree_, static_cast<unsigned>(member_.team.shape.size), cursor.level,
            cursor.end - cursor.column};
  }
  [[nodiscard]] WARPSHMEM_INLINE uint64_t& flag_of(const Cursor& cursor,
                                                   const TreeFlows<Call>& flows,
                                                   unsigned partner) const {
    return member_.team.tree_flags[(cursor.stripe * 2U + cursor.exchange % 2) * tree_.flags_in_row +
                                   flows.level().first_partner + partner];
  }
  [[nodiscard]] WARPSHMEM_INLINE uint64_t flag_value(const Cursor& cursor) const {
    return uint64_t{cursor.exchange} << kNewsBits | signature().form;
  }

  /// Calls `visit(flows, partner, slot)` for every `stride`th partner from `first` on.
  template <class Visit>
  WARPSHMEM_INLINE void for_each_slot(const Cursor& cursor, unsigned first, unsigned stride,
                                      Visit visit) const {
    WARPSHMEM_NO_UNROLL
    for (unsigned partner = first; partner < tree_.levels[cursor.level].size; partner += stride) {
      const TreeFlows<Call> flows = flows_at(cursor);
      if (partner == flows.place()) continue;
      visit(flows, partner, slot_at(member_, tree_, cursor, flows, partner, cursor.exchange));
    }
  }

  const Member& member_;
  const Call& call_;
  const Tree& tree_;
};

}  // namespace warpshmem
