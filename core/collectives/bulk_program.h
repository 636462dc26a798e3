// One stripe of a flat team's large call: a program for stripes.h. Only the opening flags tell
// whether every member's buffers are symmetric. If so the call is direct, and otherwise it is
// staged through the team's tree, which has one level.
#pragma once

#include "core/collectives/work.h"
#include "warpshmem/collectives/direct.h"
#include "warpshmem/collectives/tree.h"

namespace warpshmem {

template <class Member>
class BulkProgram {
 public:
  enum class Stage : uint8_t { opening, closing, staged };

  struct Cursor : TreeCursor {
    Turn turn;
    Stage stage;
  };

  WARPSHMEM_INLINE BulkProgram(const Member& member, const CollectiveWork& work, const Tree& tree)
      : member_(member), work_(work), sweep_(member, work.call, tree) {}

  /// A member whose own buffers rule a direct call out need not wait for the others' flags. They
  /// compare theirs with its own, or meet it in the tree.
  [[nodiscard]] WARPSHMEM_INLINE Cursor begin(unsigned stripe, Span span) const {
    Stripe& state = member_.team.stripes[stripe];
    const TreeCursor start = sweep_.begin(stripe, span);
    const Turn turn = Turn::take(member_, state, false);
    const StripeLock lock(member_, state);
    const Direct direct(member_, work_.call, span);
    const Vector buffers = direct.own_buffers();
    const bool is_staged = direct.is_out_of_reach(buffers);
    const Cursor cursor = {start, turn, is_staged ? Stage::staged : Stage::opening};
    if (!is_staged) direct.prepare();
    flags_at(cursor).raise(signature(), &buffers, !is_staged);
    lock.verify(member_);
    return cursor;
  }

  [[nodiscard]] WARPSHMEM_INLINE unsigned poll(const Cursor& cursor) const {
    if (cursor.stage == Stage::staged) return sweep_.poll(cursor);
    bool differ = false;
    if (!flags_at(cursor).are_raised(signature(), direct_at(cursor).own_buffers(), differ))
      return 0;
    return differ ? kBuffersDiffer : kReady;
  }

  WARPSHMEM_INLINE void inspect(const Cursor& cursor) const {
    look_for_mismatch(member_, member_.team.stripes[cursor.stripe]);
  }

  WARPSHMEM_INLINE bool step(Cursor& cursor, unsigned news) const {
    if (cursor.stage == Stage::closing) {
      direct_at(cursor).conclude();
      return false;
    }
    if (cursor.stage == Stage::opening) {
      const bool are_alike = !member_.group.any(news == kBuffersDiffer);
      if (are_alike || !has_buffer_out_of_reach(cursor)) {
        direct_at(cursor).work(flags_at(cursor), are_alike);
        member_.group.sync();
        cursor.turn = cursor.turn.next(member_, member_.team.stripes[cursor.stripe], false);
        cursor.stage = Stage::closing;
        const Vector no_buffers = {};
        flags_at(cursor).raise(signature(), &no_buffers, true);
        return true;
      }
      cursor.stage = Stage::staged;
    }
    return sweep_.step(cursor, news);
  }

 private:
  static constexpr unsigned kBuffersDiffer = 2;

  [[nodiscard]] WARPSHMEM_INLINE Signature signature() const {
    return signature_of(work_.call, Scope::host);
  }
  [[nodiscard]] WARPSHMEM_INLINE FlagExchange<Member> flags_at(const Cursor& cursor) const {
    return {member_, member_.team.stripes[cursor.stripe], cursor.turn};
  }
  [[nodiscard]] WARPSHMEM_INLINE Direct<Member, AnyCollective> direct_at(
      const Cursor& cursor) const {
    return {member_, work_.call, {cursor.column, cursor.end - cursor.column}};
  }

  [[nodiscard]] WARPSHMEM_INLINE bool has_buffer_out_of_reach(const Cursor& cursor) const {
    const FlagExchange<Member> flags = flags_at(cursor);
    bool is_out = false;
    for (unsigned rank = member_.group.rank(); rank < member_.size();
         rank += member_.group.size()) {
      is_out |=
          direct_at(cursor).is_out_of_reach({flags.destination_of(rank), flags.source_of(rank)});
    }
    return member_.group.any(is_out);
  }

  const Member& member_;
  const CollectiveWork& work_;
  Sweep<Member, AnyCollective> sweep_;
};

}  // namespace warpshmem
