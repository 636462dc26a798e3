// The blocks of a stream's kernel, each of which plays one stripe of a program (see stripes.h).
// These programs also have inspect(cursor), which a thread calls now and then while it waits.
//
// Blocks that wait for a peer hold their SMs, and so could keep from the GPU the very kernel that
// the peer is waiting for. So a block that has waited too long parks its stripe and leaves, and the
// last block to leave adopts the parked stripes. One block on each PE is then enough for any call
// to end.
#pragma once

#include "warpshmem/collectives/stripes.h"

namespace warpshmem {

constexpr uint32_t kEndless = ~uint32_t{0};

/// The caller's place among the groups that make a call: one for each stripe, or one for all.
struct Crew {
  unsigned index = 0;
  unsigned groups = 1;
};

template <class Member, class Program>
class CrewMember {
 public:
  using Cursor = typename Program::Cursor;

  WARPSHMEM_INLINE CrewMember(const Member& member, const Program& program, Crew crew)
      : member_(member), program_(program), groups_(crew.groups), stripe_(crew.index) {}

  /// Each of the call's `stripes` starts at `begin(stripe)`. One of several groups leaves its own
  /// after it has waited for `patience` clock_ticks().
  template <class Begin>
  WARPSHMEM_INLINE void play(unsigned stripes, uint32_t patience, Begin begin) {
    cursor_ = begin(stripe_);
    if (kOnHost && groups_ != stripes) {
      // A CPU thread starts with them all.
      for (unsigned i = 1; i < stripes; ++i) save_cursor(member_, i, begin(i));
      adopted_ = ~uint64_t{0} >> (64 - stripes);
    }
    WARPSHMEM_NO_UNROLL
    while (true) {
      const bool is_ready = await(groups_ > 1 ? patience : kEndless);
      if (member_.is_aborted()) return;
      if (is_ready && program_.step(cursor_, news_)) {
        program_.publish(cursor_);
        continue;
      }
      if (groups_ > 1) {
        adopted_ = leave(!is_ready);
        groups_ = 1;
      } else if (is_ready) {
        adopted_ &= ~(uint64_t{1} << stripe_);
      } else {
        save_cursor(member_, stripe_, cursor_);
      }
      if (adopted_ == 0) return;
      stripe_ = stripe_after(stripe_, adopted_);
      cursor_ = saved_cursor<Cursor>(member_, stripe_);
    }
  }

 private:
  /// False if the group is to turn from this stripe: after `patience`, or at once if it has others.
  WARPSHMEM_INLINE bool await(uint32_t patience) {
    const bool has_others = (adopted_ & (adopted_ - 1)) != 0;
    uint32_t since = 0;
    bool is_overdue = false;
    const auto is_done = [&] {
      news_ = program_.poll(cursor_);
      return news_ != 0 || is_overdue;
    };
    spin_until(member_.abort_flag(), is_done, [&](Backoff& backoff) {
      (has_others ? idle_ : backoff).pause();
      is_overdue = has_others;
      if (!now_and_then()) return;
      program_.inspect(cursor_);
      if (patience == kEndless) return;
      const uint32_t now = clock_ticks() | 1;
      if (since == 0) since = now;
      is_overdue = now - since >= patience;
    });
    const bool is_ready = !member_.group.any(news_ == 0);
    if (is_ready) idle_ = {};
    return is_ready;
  }

  /// Gives the stripes that this group is to adopt. The count of departures has those that have
  /// parked in its upper half.
  WARPSHMEM_INLINE uint64_t leave(bool parks) const {
    TeamState& team = member_.team;
    bool adopts = false;
    if (member_.group.rank() == 0) {
      if (parks) {
        save_cursor(member_, stripe_, cursor_);
        team.stripes[stripe_].is_parked = 1;
        release_fence();  // pairs with the one below
      }
      const uint64_t own = uint64_t{parks} << 32 | 1;
      const uint64_t count = fetch_add(team.departures, own) + own;
      const bool is_last = static_cast<uint32_t>(count) == groups_;
      if (is_last) store_relaxed(&team.departures, 0, 8);
      adopts = is_last && count >> 32 != 0;
      if (adopts) release_fence();
    }
    if (!member_.group.any(adopts)) return 0;
    uint64_t parked = 0;
    WARPSHMEM_NO_UNROLL
    for (unsigned i = 0; i < groups_; ++i) parked |= uint64_t{team.stripes[i].is_parked} << i;
    member_.group.sync();
    WARPSHMEM_NO_UNROLL
    for (unsigned i = member_.group.rank(); i < groups_; i += member_.group.size()) {
      team.stripes[i].is_parked = 0;
    }
    return parked;
  }

  const Member& member_;
  const Program& program_;
  unsigned groups_;
  unsigned stripe_;
  Cursor cursor_;
  uint64_t adopted_ = 0;
  unsigned news_ = 0;
  Backoff idle_;  ///< lasts while none of the adopted stripes can go on
};

}  // namespace warpshmem
