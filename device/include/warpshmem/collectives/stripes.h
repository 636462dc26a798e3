// Plays a call's stripes. A program says what one stripe does between its waits:
//   Cursor                      where a stripe has got to; plain data, the same in all threads
//   unsigned poll(cursor)       one thread's look at its share of what is awaited; 0 if not there
//   void inspect(cursor)        what that thread does now and then while it is not
//   bool step(cursor, news)     goes on to the next wait, given each thread's last poll; false at
//                               the end. It may wait only for what peers have begun to send
//
// A stream's kernel has a block for each stripe. Blocks that wait for a peer hold their SMs, and so
// could keep from the GPU the very kernel that the peer is waiting for. So a block that has waited
// too long parks its stripe and leaves, and the last block to leave adopts the parked stripes. One
// block on each PE is then enough for any call to end.
#pragma once

#include "member.h"

namespace warpshmem {

constexpr unsigned kReady = 1;
constexpr uint32_t kEndless = ~uint32_t{0};

/// This thread's part of a wait. Gives its last poll, which is 0 after `patience` clock_ticks().
template <class Member, class Program>
WARPSHMEM_INLINE unsigned await_news(const Member& member, const Program& program,
                                     const typename Program::Cursor& cursor, uint32_t patience) {
  unsigned news = 0;
  uint32_t since = 0;
  bool is_overdue = false;
  spin_until(
      member.abort_flag(),
      [&] {
        news = program.poll(cursor);
        return news != 0 || is_overdue;
      },
      [&](Backoff& backoff) {
        backoff.pause();
        if (!now_and_then()) return;
        program.inspect(cursor);
        if (patience == kEndless) return;
        const uint32_t now = clock_ticks() | 1;
        if (since == 0) since = now;
        is_overdue = now - since >= patience;
      });
  return news;
}

/// One stripe, by a group that waits as long as it takes.
template <class Member, class Program>
WARPSHMEM_INLINE void play_alone(const Member& member, const Program& program,
                                 typename Program::Cursor cursor) {
  WARPSHMEM_NO_UNROLL
  while (true) {
    const unsigned news = await_news(member, program, cursor, kEndless);
    member.group.sync();
    if (member.is_aborted() || !program.step(cursor, news)) return;
  }
}

template <class Member, class Program>
class StripePlayer {
 public:
  using Cursor = typename Program::Cursor;

  WARPSHMEM_INLINE StripePlayer(const Member& member, const Program& program)
      : member_(member), program_(program) {}

  /// Plays the stripes whose bits are set in `own`, each from `begin(stripe)` on, and turns to
  /// whichever can go on. One of several `groups` has one stripe, and leaves it after `patience`.
  template <class Begin>
  WARPSHMEM_INLINE void play(uint64_t own, Begin begin, unsigned groups = 1,
                             uint32_t patience = kEndless) {
    WARPSHMEM_NO_UNROLL
    for (uint64_t left = own;; park()) {
      stripe_ = lowest_bit(left);
      cursor_ = begin(stripe_);
      left &= left - 1;
      if (left == 0) break;
    }
    unfinished_ = own;
    if ((own & (own - 1)) != 0) member_.group.sync();
    WARPSHMEM_NO_UNROLL
    while (true) {
      const bool is_ready = groups > 1 ? await_own(patience) : await_any();
      if (member_.is_aborted()) return;
      if (is_ready && program_.step(cursor_, news_)) continue;
      if (groups > 1) {
        unfinished_ = leave(groups, !is_ready);
        groups = 1;
      } else {
        unfinished_ &= ~(uint64_t{1} << stripe_);
      }
      if (unfinished_ == 0) return;
      take_next();
    }
  }

 private:
  struct alignas(sizeof(SavedCursor)) Padded {
    Cursor cursor;
  };

  [[nodiscard]] WARPSHMEM_INLINE Stripe& state() const { return member_.team.stripes[stripe_]; }

  WARPSHMEM_INLINE void park() const {
    if (member_.group.rank() == 0) {
      state().cursor = reinterpret<SavedCursor>(Padded{cursor_});
    }
  }

  /// A barrier has come between its parking and this.
  WARPSHMEM_INLINE void take_next() {
    const uint64_t later = unfinished_ >> stripe_ >> 1;
    stripe_ = later != 0 ? stripe_ + 1 + lowest_bit(later) : lowest_bit(unfinished_);
    cursor_ = reinterpret<Padded>(state().cursor).cursor;
  }

  WARPSHMEM_INLINE bool await_own(uint32_t patience) {
    news_ = await_news(member_, program_, cursor_, patience);
    return !member_.group.any(news_ == 0);
  }

  WARPSHMEM_INLINE bool await_any() {
    const auto is_ready = [&] {
      news_ = program_.poll(cursor_);
      return !member_.group.any(news_ == 0);
    };
    const auto turn_to_next = [&](Backoff& backoff) {
      backoff.pause();
      if (news_ == 0 && now_and_then()) program_.inspect(cursor_);
      if ((unfinished_ & (unfinished_ - 1)) == 0) return;
      park();
      take_next();
    };
    return spin_until(member_.abort_flag(), is_ready, turn_to_next, member_.group);
  }

  /// Gives the stripes that this group is to adopt. The count of departures has those that have
  /// parked in its upper half.
  WARPSHMEM_INLINE uint64_t leave(unsigned groups, bool parks) const {
    TeamState& team = member_.team;
    bool adopts = false;
    if (parks) park();
    if (member_.group.rank() == 0) {
      if (parks) {
        state().is_parked = 1;
        release_fence();  // pairs with the one below
      }
      const uint64_t own = uint64_t{parks} << 32 | 1;
      const uint64_t count = fetch_add(team.departures, own) + own;
      const bool is_last = static_cast<uint32_t>(count) == groups;
      if (is_last) store_relaxed(&team.departures, 0, 8);
      adopts = is_last && count >> 32 != 0;
      if (adopts) release_fence();
    }
    if (!member_.group.any(adopts)) return 0;
    uint64_t parked = 0;
    WARPSHMEM_NO_UNROLL
    for (unsigned i = 0; i < groups; ++i) parked |= uint64_t{team.stripes[i].is_parked} << i;
    member_.group.sync();
    WARPSHMEM_NO_UNROLL
    for (unsigned i = member_.group.rank(); i < groups; i += member_.group.size()) {
      team.stripes[i].is_parked = 0;
    }
    return parked;
  }

  const Member& member_;
  const Program& program_;
  Cursor cursor_;
  uint64_t unfinished_ = 0;
  unsigned stripe_ = 0;
  unsigned news_ = 0;
};

}  // namespace warpshmem
