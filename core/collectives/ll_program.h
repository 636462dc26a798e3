// One stripe of a flat team's call by the LL protocol, in one shot or two: a program for crew.h.
#pragma once

#include "core/collectives/work.h"
#include "warpshmem/collectives/one_shot.h"
#include "warpshmem/collectives/stripes.h"

namespace warpshmem {

/// A step waits for packets as long as it takes, so it begins only once the flags say that every
/// peer is sending them. One shot on one stripe needs no such wait, since it is never parked.
template <class Member, class Call>
class LlProgram {
 public:
  struct Cursor {
    Turn turn;
    uint8_t stripe;
    bool is_last_shot;
  };

  WARPSHMEM_INLINE LlProgram(const Member& member, const Call& call, const CollectiveWork& work)
      : member_(member), work_(work), call_(call) {}

  [[nodiscard]] WARPSHMEM_INLINE Cursor begin(unsigned stripe, Span span) const {
    Stripe& state = member_.team.stripes[stripe];
    const Cursor cursor = {Turn::take(member_, state, true), static_cast<uint8_t>(stripe),
                           is_one_shot()};
    const StripeLock lock(member_, state);
    const LlExchange<Member> exchange = exchange_at(cursor);
    exchange.wipe_idle_inbox_if_due();
    if (is_one_shot()) {
      send_one_shot(member_, exchange, call_, span);
    } else if (!has_given_up(member_.abort_flag())) {
      for_each_part(span, [&](unsigned rank, unsigned offset, size_t place, unsigned length) {
        exchange.send(rank, offset, load_partial(call_.from() + place, length));
      });
    }
    publish(cursor);
    lock.verify(member_);
    return cursor;
  }

  [[nodiscard]] WARPSHMEM_INLINE unsigned poll(const Cursor& cursor) const {
    if (is_one_shot() && work_.plan.stripes == 1) return kReady;
    bool differ = false;
    return flags_at(cursor).are_raised(signature(), {}, differ) ? kReady : 0;
  }

  WARPSHMEM_INLINE void inspect(const Cursor& cursor) const {
    look_for_mismatch(member_, member_.team.stripes[cursor.stripe]);
  }

  WARPSHMEM_INLINE bool step(Cursor& cursor, unsigned /*news*/) const {
    const Span span = work_.plan.span_of(cursor.stripe, call_.bytes());
    const LlExchange<Member> exchange = exchange_at(cursor);
    if (is_one_shot()) {
      receive_one_shot(member_, exchange, call_, span);
      return false;
    }
    if (cursor.is_last_shot) {
      for_each_part(span, [&](unsigned rank, unsigned offset, size_t place, unsigned length) {
        store_partial(call_.to() + place, exchange.receive(rank, offset), length);
      });
      return false;
    }
    cursor.turn = cursor.turn.next(member_, member_.team.stripes[cursor.stripe], true);
    cursor.is_last_shot = true;
    const LlExchange<Member> results = exchange_at(cursor);
    const auto own = static_cast<unsigned>(span.part(member_.rank(), member_.size()).bytes);
    call_.reducer().visit([&](const auto& reducer) {
      for_each_vector(member_.group, own, [&](unsigned offset) {
        const Vector result = reduce_mailboxes(member_, exchange, offset, reducer);
        WARPSHMEM_NO_UNROLL
        for (unsigned place = 1; place <= member_.size(); ++place) {
          if (!has_given_up(member_.abort_flag()))
            results.send(member_.rank_after(place), offset, result);
        }
      });
    });
    // The idle inbox is the one just read. No peer goes on to write it before it has our flag.
    results.wipe_idle_inbox_if_due();
    return true;
  }

  WARPSHMEM_INLINE void publish(const Cursor& cursor) const {
    flags_at(cursor).raise(signature(), {}, false);
  }

 private:
  [[nodiscard]] WARPSHMEM_INLINE bool is_one_shot() const {
    return call_.kind != CallKind::reduce || work_.plan.algorithm == Algorithm::one_shot;
  }
  [[nodiscard]] WARPSHMEM_INLINE Signature signature() const {
    return signature_of(call_, Scope::host);
  }
  [[nodiscard]] WARPSHMEM_INLINE FlagExchange<Member> flags_at(const Cursor& cursor) const {
    return {member_, member_.team.stripes[cursor.stripe], cursor.turn};
  }

  [[nodiscard]] WARPSHMEM_INLINE LlExchange<Member> exchange_at(const Cursor& cursor) const {
    const Inboxes& others = work_.inboxes;
    const bool is_first = cursor.stripe == 0;
    return {member_,
            member_.team.stripes[cursor.stripe],
            is_first ? member_.team.first_inboxes[0][0]
                     : others.scratch + (cursor.stripe - 1U) * 4 * others.plane_bytes,
            is_first ? kPlaneBytes : others.plane_bytes,
            cursor.turn,
            signature()};
  }

  /// Calls `visit(rank, offset in its part, offset in the buffer, length)` for each vector of the
  /// span, of which each member reduces one part.
  template <class Visit>
  WARPSHMEM_INLINE void for_each_part(Span span, Visit visit) const {
    const auto part = static_cast<unsigned>(span.part(0, member_.size()).bytes);
    const auto bytes = static_cast<unsigned>(span.bytes);
    for_each_vector(member_.group, bytes, [&](unsigned place) {
      visit(place / part, place % part, span.offset + place, vector_bytes(place, bytes));
    });
  }

  const Member& member_;
  const CollectiveWork& work_;
  const Call& call_;
};

}  // namespace warpshmem
