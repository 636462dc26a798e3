// One stripe of a flat team's call by the LL protocol: a program for crew.h.
//
// In a shot, each member sends a share of the stripe to every other. A share with no bytes is one
// empty vector, so that everyone still hears from everyone. Most calls are one shot. An all-reduce
// may be two: each member reduces its share, and sends that on.
//
// A thread serves the same offsets of all shares, and loads from an offset before it stores to it.
// That makes the calls in place safe with no barrier.
#pragma once

#include "core/collectives/work.h"
#include "warpshmem/collectives/stripes.h"

namespace warpshmem {

/// Where the shares of one stripe lie in a member's buffers.
template <class Call>
class Shares {
 public:
  WARPSHMEM_INLINE Shares(const Call& call, const CollectiveWork& work, unsigned stripe)
      : call_(call),
        is_root_(work.shape.rank == call.root),
        longest_(work.plan.share_bytes),
        step_(call.kind == CallKind::reduce && work.plan.algorithm == Algorithm::two_shot ? longest_
                                                                                          : 0),
        start_(stripe * static_cast<unsigned>(work.plan.stripe_bytes)),
        end_(smaller(start_ + static_cast<unsigned>(work.plan.stripe_bytes), slice())) {}

  [[nodiscard]] WARPSHMEM_INLINE unsigned longest() const { return longest_; }
  [[nodiscard]] WARPSHMEM_INLINE bool are_parts() const { return step_ != 0; }

  /// The bytes that go to the member `rank` in the first shot, and come from it in the last.
  [[nodiscard]] WARPSHMEM_INLINE unsigned sent(unsigned rank) const {
    return length(rank, is_root_, is_root(rank));
  }
  [[nodiscard]] WARPSHMEM_INLINE unsigned received(unsigned rank) const {
    return length(rank, is_root(rank), is_root_);
  }

  /// The vector at `offset` of the source's share for `rank`, or zeros past its end.
  [[nodiscard]] WARPSHMEM_INLINE Vector load(unsigned rank, unsigned offset) const {
    if (offset >= sent(rank)) return {};
    return load_vector<Call::kIsCommon>(call_.from() + place(rank, scatters(call_.kind), offset),
                                        offset, sent(rank));
  }
  /// The same of the destination, whose share from `rank` has `bytes`.
  [[nodiscard]] WARPSHMEM_INLINE Vector reload(unsigned rank, unsigned offset,
                                               unsigned bytes) const {
    if (offset >= bytes) return {};
    return load_vector<Call::kIsCommon>(call_.to() + place(rank, false, offset), offset, bytes);
  }
  WARPSHMEM_INLINE void store(unsigned rank, unsigned offset, unsigned bytes, Vector vector) const {
    if (offset >= bytes) return;
    store_vector<Call::kIsCommon>(call_.to() + place(rank, gathers(call_.kind), offset), vector,
                                  offset, bytes);
  }

 private:
  [[nodiscard]] WARPSHMEM_INLINE unsigned slice() const {
    return static_cast<unsigned>(call_.extent.count) * static_cast<unsigned>(call_.extent.width);
  }
  [[nodiscard]] WARPSHMEM_INLINE bool is_root(unsigned rank) const {
    return static_cast<int>(rank) == call_.root;
  }
  [[nodiscard]] WARPSHMEM_INLINE unsigned length(unsigned rank, bool from_root,
                                                 bool to_root) const {
    if ((is_from_root(call_.kind) && !from_root) || (is_to_root(call_.kind) && !to_root)) return 0;
    return smaller(longest_, end_ - smaller(start_ + rank * step_, end_));
  }
  [[nodiscard]] WARPSHMEM_INLINE unsigned place(unsigned rank, bool is_sliced,
                                                unsigned offset) const {
    return start_ + rank * (is_sliced ? slice() : step_) + offset;
  }

  const Call& call_;
  bool is_root_;
  unsigned longest_;
  unsigned step_;  ///< from one member's part of the stripe to the next
  unsigned start_;
  unsigned end_;
};

/// A poll is each thread's attempt at its first offset, which may be made again. Once all have
/// succeeded, every peer is known to be sending, so a step waits for the rest as long as it takes.
template <class Member, class Call>
class LlProgram {
 public:
  struct Cursor {
    Turn turn;
    uint8_t stripe;
    bool is_second_shot;
  };

  WARPSHMEM_INLINE LlProgram(const Member& member, const Call& call, const CollectiveWork& work)
      : member_(member), work_(work), call_(call) {}

  [[nodiscard]] WARPSHMEM_INLINE Cursor begin(unsigned stripe, Span /*span*/) const {
    Stripe& state = member_.team.stripes[stripe];
    const Turn last(state.turn);
    const Shares<Call> shares(call_, work_, stripe);
    unsigned offset = first_offset();
    unsigned first = 0;
    Vector payloads[kBatch] = {};
    const auto load = [&] {
      for_batch(first, [&](unsigned k, unsigned rank) { payloads[k] = shares.load(rank, offset); });
    };
    load();  // while the turn is on its way
    member_.group.sync();

    const Cursor cursor = {last.next(member_, state, true), static_cast<uint8_t>(stripe), false};
    const StripeLock lock(member_, state);
    const LlExchange<Member> exchange = exchange_at(cursor);
    exchange.wipe_idle_inbox_if_due();
    WARPSHMEM_NO_UNROLL
    for (bool goes_on = offset < shares.longest() && !has_given_up(member_.abort_flag());
         goes_on;) {
      for_batch(first, [&](unsigned k, unsigned rank) {
        if (rank != member_.rank()) {
          if (has_packet(offset, shares.sent(rank))) exchange.send(rank, offset, payloads[k]);
        } else if (!reduces(call_.kind)) {
          shares.store(rank, offset, shares.sent(rank), payloads[k]);
        }
      });
      first = first + kBatch < member_.size() ? first + kBatch : 0;
      if (first == 0) offset += pitch();
      goes_on = offset < shares.longest();
      if (goes_on) load();
    }
    publish(cursor);
    lock.verify(member_);
    return cursor;
  }

  [[nodiscard]] WARPSHMEM_INLINE unsigned poll(const Cursor& cursor) const {
    const Shares<Call> shares(call_, work_, cursor.stripe);
    return attempt(cursor, shares, first_offset()) ? kReady : 0;
  }

  WARPSHMEM_INLINE void inspect(const Cursor& cursor) const {
    look_for_mismatch(member_, member_.team.stripes[cursor.stripe]);
  }

  WARPSHMEM_INLINE bool step(Cursor& cursor, unsigned /*news*/) const {
    const Shares<Call> shares(call_, work_, cursor.stripe);
    const Cursor shot = cursor;
    const bool goes_on = shares.are_parts() && !shot.is_second_shot;
    if (goes_on) {
      cursor = {shot.turn.next(member_, member_.team.stripes[shot.stripe], true), shot.stripe,
                true};
    }
    const LlExchange<Member> results = exchange_at(cursor);
    const unsigned me = member_.rank();
    const unsigned own = shares.sent(me);
    // The inbox to be wiped is the one that is being read, and the results must follow the wipe.
    const bool defers = goes_on && results.is_wipe_due();
    WARPSHMEM_NO_UNROLL
    for (unsigned offset = first_offset(); offset < shares.longest();) {
      if (is_reducing(shot)) shares.store(me, offset, own, result_);
      if (goes_on && !defers && has_packet(offset, own)) send_to_all(results, offset, result_);
      offset += pitch();
      if (offset < shares.longest()) results.await([&] { return attempt(shot, shares, offset); });
    }
    if (defers) {
      results.wipe_idle_inbox_if_due();
      for_each_vector(member_.group, larger(own, 1U), [&](unsigned offset) {
        send_to_all(results, offset, shares.reload(me, offset, own));
      });
    }
    return goes_on;
  }

  /// Nobody waits for these flags. They name the call if it is the wrong one, or if it is stuck.
  WARPSHMEM_INLINE void publish(const Cursor& cursor) const {
    FlagExchange<Member>(member_, member_.team.stripes[cursor.stripe], cursor.turn)
        .raise(work_.signature, {}, false);
  }

 private:
  /// The members whose vectors a thread has in flight together.
  static constexpr unsigned kBatch = 4;

  [[nodiscard]] WARPSHMEM_INLINE unsigned first_offset() const {
    return member_.group.rank() * unsigned{sizeof(Vector)};
  }
  [[nodiscard]] WARPSHMEM_INLINE unsigned pitch() const {
    return member_.group.size() * unsigned{sizeof(Vector)};
  }
  static WARPSHMEM_INLINE bool has_packet(unsigned offset, unsigned bytes) {
    return offset < larger(bytes, 1U);
  }
  [[nodiscard]] WARPSHMEM_INLINE bool is_reducing(const Cursor& cursor) const {
    return reduces(call_.kind) && !cursor.is_second_shot;
  }

  template <class Visit>
  WARPSHMEM_INLINE void for_batch(unsigned first, Visit visit) const {
    WARPSHMEM_UNROLL
    for (unsigned k = 0; k < kBatch; ++k) {
      if (first + k < member_.size()) visit(k, first + k);
    }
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
            work_.signature};
  }

  WARPSHMEM_INLINE void send_to_all(const LlExchange<Member>& exchange, unsigned offset,
                                    Vector payload) const {
    if (has_given_up(member_.abort_flag())) return;
    WARPSHMEM_NO_UNROLL
    for (unsigned place = 1; place < member_.size(); ++place) {
      exchange.send(member_.rank_after(place), offset, payload);
    }
  }

  /// One look at a batch's packets at `offset`, from the members of which `is_sender` holds.
  template <class IsSender>
  WARPSHMEM_INLINE bool look(const LlExchange<Member>& exchange, unsigned first, unsigned offset,
                             IsSender is_sender, Vector (&payloads)[kBatch]) const {
    Packet packets[kBatch] = {};
    const auto for_senders = [&](auto visit) {
      for_batch(first, [&](unsigned k, unsigned rank) {
        if (rank != member_.rank() && is_sender(rank)) visit(k, rank);
      });
    };
    for_senders(
        [&](unsigned k, unsigned rank) { packets[k] = exchange.load_packet(rank, offset); });
    bool have_arrived = true;
    for_senders([&](unsigned k, unsigned /*rank*/) {
      have_arrived &= exchange.has_arrived(packets[k]);
      payloads[k] = exchange.payload_of(packets[k]);
    });
    return have_arrived;
  }

  /// False unless all packets at `offset` have arrived. It reduces them, or stores them.
  WARPSHMEM_INLINE bool attempt(const Cursor& cursor, const Shares<Call>& shares,
                                unsigned offset) const {
    const LlExchange<Member> exchange = exchange_at(cursor);
    return is_reducing(cursor) ? reduce(exchange, shares, offset)
                               : gather(exchange, shares, offset);
  }

  WARPSHMEM_INLINE bool gather(const LlExchange<Member>& exchange, const Shares<Call>& shares,
                               unsigned offset) const {
    const auto is_sender = [&](unsigned rank) { return has_packet(offset, shares.received(rank)); };
    WARPSHMEM_NO_UNROLL
    for (unsigned first = 0; first < member_.size(); first += kBatch) {
      Vector payloads[kBatch] = {};
      if (!look(exchange, first, offset, is_sender, payloads)) return false;
      for_batch(first, [&](unsigned k, unsigned rank) {
        if (rank != member_.rank()) shares.store(rank, offset, shares.received(rank), payloads[k]);
      });
    }
    return true;
  }

  /// Combines the members' vectors in rank order, into result_.
  WARPSHMEM_INLINE bool reduce(const LlExchange<Member>& exchange, const Shares<Call>& shares,
                               unsigned offset) const {
    const unsigned me = member_.rank();
    if (!has_packet(offset, shares.sent(me))) return true;
    const Vector own = shares.load(me, offset);
    bool have_arrived = true;
    call_.reducer().visit([&](const auto& reducer) {
      decltype(reducer.start(own)) total = {};
      WARPSHMEM_NO_UNROLL
      for (unsigned rank = 0; rank < member_.size();) {
        Vector terms[kBatch] = {};
        have_arrived = look(exchange, rank, offset, [](unsigned /*any*/) { return true; }, terms);
        if (!have_arrived) return;
        // The terms move up a place each turn, so that the operator is inlined once.
        WARPSHMEM_NO_UNROLL
        for (const unsigned end = smaller(rank + kBatch, member_.size()); rank < end; ++rank) {
          const Vector term = rank == me ? own : terms[0];
          if (rank == 0) {
            total = reducer.start(term);
          } else {
            reducer.add(total, term);
          }
          WARPSHMEM_UNROLL
          for (unsigned k = 1; k < kBatch; ++k) terms[k - 1] = terms[k];
        }
      }
      result_ = reducer.finish(total);
    });
    return have_arrived;
  }

  const Member& member_;
  const CollectiveWork& work_;
  const Call& call_;
  mutable Vector result_ = {};  ///< of this thread's last attempt at a reduction
};

}  // namespace warpshmem
