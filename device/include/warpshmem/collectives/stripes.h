// Plays a call's stripes. A program says what one stripe does between its waits:
//   Cursor                    where a stripe has got to; plain data, the same in all threads
//   unsigned poll(cursor)     one thread's look at its share of what is awaited; 0 if not there
//   bool step(cursor, news)   works up to the next wait, given each thread's last poll; false at
//   the
//                             end. It synchronises the group, and waits only for what peers are
//                             sending
//   void publish(cursor)      tells the peers of that step
#pragma once

#include "member.h"

namespace warpshmem {

constexpr unsigned kReady = 1;

/// A barrier must come between a save and a read, and between a read and the next save.
template <class Cursor, class Member>
WARPSHMEM_INLINE Cursor& saved_cursor(const Member& member, unsigned stripe) {
  static_assert(sizeof(Cursor) <= sizeof(Stripe::cursor));
  return *reinterpret_cast<Cursor*>(member.team.stripes[stripe].cursor);
}
template <class Member, class Cursor>
WARPSHMEM_INLINE void save_cursor(const Member& member, unsigned stripe, const Cursor& cursor) {
  if (member.group.rank() == 0) saved_cursor<Cursor>(member, stripe) = cursor;
}

/// The one after `stripe` in a ring of `stripes`, which are bits and not all zero.
WARPSHMEM_INLINE unsigned stripe_after(unsigned stripe, uint64_t stripes) {
  const uint64_t later = stripes >> stripe >> 1;
  return later != 0 ? stripe + 1 + lowest_bit(later) : lowest_bit(stripes);
}

/// Plays `stripes` from their saved cursors, and turns to whichever can go on. The cursors stay in
/// memory, so that a network's code can have the registers.
template <class Member, class Program>
WARPSHMEM_INLINE void play_saved(const Member& member, const Program& program, uint64_t stripes) {
  using Cursor = typename Program::Cursor;
  const bool is_single = stripes == 1;
  unsigned stripe = lowest_bit(stripes);
  bool is_ready = false;
  const auto take_turn = [&] {
    member.group.sync();
    const unsigned news = program.poll(saved_cursor<Cursor>(member, stripe));
    is_ready = !member.group.any(news == 0);
    bool goes_on = true;
    if (is_ready) {
      Cursor cursor = saved_cursor<Cursor>(member, stripe);
      goes_on = program.step(cursor, news);
      save_cursor(member, stripe, cursor);
      member.group.sync();
      if (goes_on) program.publish(saved_cursor<Cursor>(member, stripe));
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
