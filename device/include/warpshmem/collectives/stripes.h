// Plays a call's stripes. A program says what one stripe does between its waits:
//   Cursor                    where a stripe has got to; plain data, the same in all threads
//   unsigned poll(cursor)     one thread's look at its share of what is awaited; 0 if not there
//   bool step(cursor, news)   works up to the next wait, given each thread's last poll; false at
//   the
//                             end. It may wait only for what peers have begun to send
//   void publish(cursor)      tells the peers of that step
#pragma once

#include "member.h"

namespace warpshmem {

constexpr unsigned kReady = 1;

/// A barrier must come between a save and a load, and between a load and the next save.
template <class Member, class Cursor>
WARPSHMEM_INLINE void save_cursor(const Member& member, unsigned stripe, const Cursor& cursor) {
  if (member.group.rank() != 0) return;
  static_assert(sizeof(Cursor) <= sizeof(Stripe::cursor));
  const auto saved = reinterpret<WordsOf<Cursor>>(cursor);
  WARPSHMEM_UNROLL
  for (unsigned i = 0; i < sizeof cursor / 8; ++i)
    member.team.stripes[stripe].cursor[i] = saved.words[i];
}
template <class Cursor, class Member>
WARPSHMEM_INLINE Cursor load_cursor(const Member& member, unsigned stripe) {
  WordsOf<Cursor> saved;
  WARPSHMEM_UNROLL
  for (unsigned i = 0; i < sizeof saved / 8; ++i)
    saved.words[i] = member.team.stripes[stripe].cursor[i];
  return reinterpret<Cursor>(saved);
}

/// The one after `stripe` in a ring of `stripes`, which are bits and not all zero.
WARPSHMEM_INLINE unsigned stripe_after(unsigned stripe, uint64_t stripes) {
  const uint64_t later = stripes >> stripe >> 1;
  return later != 0 ? stripe + 1 + lowest_bit(later) : lowest_bit(stripes);
}

/// Plays `stripes` from their saved cursors, and turns to whichever can go on. It calls `with(use)`
/// for each use of the program. So nothing stays in registers from one to the next, and a network's
/// code can have them all.
template <class Cursor, class Member, class With>
WARPSHMEM_INLINE void play_saved(const Member& member, uint64_t stripes, With with) {
  const bool is_single = stripes == 1;
  unsigned stripe = lowest_bit(stripes);
  bool is_ready = false;
  const auto take_turn = [&] {
    member.group.sync();
    bool goes_on = true;
    with([&](const auto& program) {
      Cursor cursor = load_cursor<Cursor>(member, stripe);
      const unsigned news = program.poll(cursor);
      is_ready = !member.group.any(news == 0);
      if (!is_ready) return;
      goes_on = program.step(cursor, news);
      save_cursor(member, stripe, cursor);
    });
    if (is_ready && goes_on) {
      member.group.sync();
      with([&](const auto& program) { program.publish(load_cursor<Cursor>(member, stripe)); });
    }
    if (is_single) return !goes_on;
    if (!goes_on) stripes &= ~(uint64_t{1} << stripe);
    if (stripes != 0) stripe = stripe_after(stripe, stripes);
    return stripes == 0;
  };
  const auto pause = [&](Backoff& backoff) {
    if (!is_ready) backoff.pause();
  };
  spin_until(member.abort_flag(), take_turn, pause, member.group);
}

}  // namespace warpshmem
