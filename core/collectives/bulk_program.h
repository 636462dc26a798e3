// One stripe of a flat team's large call: a program for crew.h. It is direct if every member's
// buffers are symmetric, and otherwise staged, which only the opening flags tell.
#pragma once

#include "core/collectives/float_sums.h"
#include "core/collectives/staged.h"
#include "core/collectives/work.h"
#include "warpshmem/collectives/direct.h"
#include "warpshmem/collectives/stripes.h"

namespace warpshmem {

template <class Member, class Call>
class BulkProgram {
 public:
  /// What the next exchange ends.
  enum class Stage : uint8_t { opening, direct, first_shot, second_shot };

  struct Cursor {
    Span left;
    Turn turn;
    uint8_t stripe;
    Stage stage;
  };

  WARPSHMEM_INLINE BulkProgram(const Member& member, const Call& call, const CollectiveWork& work)
      : member_(member), call_(call), work_(work) {}

  /// A member whose own buffers rule a direct call out sends its first piece with its opening flag.
  /// If all have done so, that was the first shot.
  [[nodiscard]] WARPSHMEM_INLINE Cursor begin(unsigned stripe, Span span) const {
    Stripe& state = member_.team.stripes[stripe];
    const Cursor cursor = {span, Turn::take(member_, state, false), static_cast<uint8_t>(stripe),
                           Stage::opening};
    const StripeLock lock(member_, state);
    const Vector buffers = work_.buffers;
    if (is_out_of_reach(buffers)) {
      if (!member_.is_aborted()) staged_at(cursor).send(cursor.turn.row());
      member_.group.sync();
    } else {
      direct_at(cursor).prepare();
    }
    // The stream has made all that came before this kernel visible, so only its own stores need a
    // release.
    const bool has_stored = is_out_of_reach(buffers) || direct_at(cursor).has_prepared();
    flags_at(cursor).raise(work_.signature, buffers, has_stored);
    lock.verify(member_);
    return cursor;
  }

  [[nodiscard]] WARPSHMEM_INLINE unsigned poll(const Cursor& cursor) const {
    bool differ = false;
    if (!flags_at(cursor).are_raised(work_.signature, work_.buffers, differ)) return 0;
    return differ ? kBuffersDiffer : kReady;
  }

  WARPSHMEM_INLINE void inspect(const Cursor& cursor) const {
    look_for_mismatch(member_, member_.team.stripes[cursor.stripe]);
  }

  WARPSHMEM_INLINE bool step(Cursor& cursor, unsigned news) const {
    if (cursor.stage == Stage::direct) {
      direct_at(cursor).conclude();
      return false;
    }
    bool are_alike = true;
    if (cursor.stage == Stage::opening) {
      are_alike = !member_.group.any(news == kBuffersDiffer);
      const bool is_staged =
          are_alike ? is_out_of_reach(work_.buffers) : has_buffer_out_of_reach(cursor);
      cursor.stage = is_staged ? Stage::first_shot : Stage::direct;
    }
    // Members whose buffers differ have not all sent a first shot.
    const bool is_direct = cursor.stage == Stage::direct;
    if (is_direct || (cursor.stage == Stage::first_shot && are_alike)) work(cursor, are_alike);
    if (!is_direct && !stage_next(cursor, are_alike)) return false;
    member_.group.sync();
    cursor.turn = cursor.turn.next(member_, member_.team.stripes[cursor.stripe], false);
    return true;
  }

  WARPSHMEM_INLINE void publish(const Cursor& cursor) const {
    flags_at(cursor).raise(work_.signature, {}, true);
  }

 private:
  static constexpr unsigned kBuffersDiffer = 2;

  /// A direct call's work, or that on a first shot.
  WARPSHMEM_INLINE void work(const Cursor& cursor, bool are_alike) const {
    const bool is_direct = cursor.stage == Stage::direct;
    if (!reduces(call_.kind)) {
      if (is_direct) return direct_at(cursor).move(flags_at(cursor), are_alike);
      return staged_at(cursor).collect(cursor.turn.row(), [&](const auto& fan, size_t bytes) {
        copy_range(member_.group, fan, bytes);
      });
    }
    size_t bytes = 0;
    const auto choose = [&](auto take) {
      const auto take_range = [&](const auto& fan, size_t its_bytes) {
        take(fan);
        bytes = its_bytes;
      };
      if (is_direct)
        return direct_at(cursor).with_reduction(flags_at(cursor), are_alike, take_range);
      staged_at(cursor).collect(cursor.turn.row(), take_range);
    };
    with_tabled_addresses(member_.group, choose, [&](const auto& fan) {
      reduce_range(member_.group, fan, bytes, call_.extent.width, call_.reducer());
    });
  }

  /// Takes what the last exchange has brought, if it `has_shot`, and fills the slots of the next.
  /// False if there is none.
  WARPSHMEM_INLINE bool stage_next(Cursor& cursor, bool has_shot) const {
    const unsigned row = cursor.turn.row();
    if (has_shot) {
      const Staged<Member, Call> piece = staged_at(cursor);
      if (cursor.stage == Stage::first_shot && piece.has_two_shots()) {
        cursor.stage = Stage::second_shot;
        return true;
      }
      piece.receive(row);
      cursor.left = {cursor.left.offset + piece.bytes(), cursor.left.bytes - piece.bytes()};
      if (cursor.left.bytes == 0) return false;
    }
    cursor.stage = Stage::first_shot;
    staged_at(cursor).send(1 - row);
    return true;
  }

  [[nodiscard]] WARPSHMEM_INLINE FlagExchange<Member> flags_at(const Cursor& cursor) const {
    return {member_, member_.team.stripes[cursor.stripe], cursor.turn};
  }
  [[nodiscard]] WARPSHMEM_INLINE Direct<Member, Call> direct_at(const Cursor& cursor) const {
    return {member_, call_, cursor.left};
  }
  [[nodiscard]] WARPSHMEM_INLINE Staged<Member, Call> staged_at(const Cursor& cursor) const {
    return {member_, call_, work_.slots, cursor.stripe, cursor.left};
  }

  [[nodiscard]] WARPSHMEM_INLINE bool has_buffer_out_of_reach(const Cursor& cursor) const {
    const FlagExchange<Member> flags = flags_at(cursor);
    bool is_out = false;
    WARPSHMEM_NO_UNROLL
    for (unsigned rank = member_.group.rank(); rank < member_.size();
         rank += member_.group.size()) {
      is_out |= flags.destination_of(rank) == kOutOfReach;
    }
    return member_.group.any(is_out);
  }

  const Member& member_;
  const Call& call_;
  const CollectiveWork& work_;
};

}  // namespace warpshmem
