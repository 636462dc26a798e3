// The blocks of a stream's kernel, each of which plays one stripe of a program (see stripes.h).
// These programs also have inspect(cursor), which a thread calls now and then while it waits.
//
// Blocks that wait for a peer hold their SMs, and so could keep from the GPU the very kernel that
// the peer is waiting for. So a block that has waited too long parks its stripe and leaves, and one
// block adopts the parked stripes when the others have left. One block on each PE is then enough
// for any call to end.
//
// The stream's next kernel may start once each block has let it or has left, and its blocks hold
// SMs too. So while a peer has not reached some stripe, a block that has not let it must stay. The
// first such block to be done after all have started is the adopter, and else the last to leave.
#pragma once

#include "warpshmem/collectives/stripes.h"

namespace warpshmem {

constexpr uint32_t kEndless = ~uint32_t{0};

/// The caller's place among the groups that make a call: one for each stripe, or one for all.
struct Crew {
  unsigned index = 0;
  unsigned groups = 1;
};

/// TeamState::roll counts what the groups of a call have done, in a byte for each of these.
enum class Roll : uint32_t { started = 1, parked = 1 << 8, left = 1 << 16, offered = 1 << 24 };

WARPSHMEM_INLINE unsigned count_of(Roll what, uint32_t roll) {
  return roll / static_cast<uint32_t>(what) % 256;
}

template <class Member, class Program>
class CrewMember {
 public:
  using Cursor = typename Program::Cursor;

  WARPSHMEM_INLINE CrewMember(const Member& member, const Program& program, Crew crew)
      : member_(member), program_(program), groups_(crew.groups), stripe_(crew.index) {}

  /// Each of the call's `stripes` starts at `begin(stripe)`. One of several groups leaves its own
  /// after it has waited for `patience` clock_ticks(). One thread calls `let_next_start()` when the
  /// stripe's first wait has ended, unless the group may be needed as the adopter.
  template <class Begin, class Let>
  WARPSHMEM_INLINE void play(unsigned stripes, uint32_t patience, Begin begin, Let let_next_start) {
    // Nothing reads the answer before the first wait has ended, so its latency is hidden.
    if (groups_ > 1 && member_.group.rank() == 0) roll_ = enter(Roll::started);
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
      if (is_ready && member_.group.rank() == 0 && !has_let_ &&
          count_of(Roll::parked, roll_) == 0) {
        let_next_start();
        has_let_ = true;
      }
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

  /// Gives the roll with this entry in it.
  WARPSHMEM_INLINE uint32_t enter(Roll what, uint32_t more = 0) const {
    const uint32_t entry = static_cast<uint32_t>(what) + more;
    return fetch_add(member_.team.roll, entry) + entry;
  }

  /// One thread's part of leave(). True if its group is the adopter, and the others have left.
  WARPSHMEM_INLINE bool sign_off(bool parks) {
    TeamState& team = member_.team;
    if (parks) {
      save_cursor(member_, stripe_, cursor_);
      team.stripes[stripe_].is_parked = 1;
      release_fence();  // pairs with the one below
      roll_ = enter(Roll::parked);
    }
    // Of a group that parks and the last one to start, one has seen the other's entry.
    const bool offers = !has_let_ && count_of(Roll::parked, roll_) != 0 &&
                        count_of(Roll::started, roll_) == groups_;
    uint32_t roll = enter(Roll::left, offers ? static_cast<uint32_t>(Roll::offered) : 0);
    if (count_of(Roll::offered, roll) != (offers ? 1 : 0)) return false;
    if (offers) {
      // They have all started, so each soon ends or parks.
      spin_until(member_.abort_flag(), [&] {
        roll = load_acquire(team.roll);
        return count_of(Roll::left, roll) == groups_;
      });
    }
    if (count_of(Roll::left, roll) != groups_) return false;
    store_relaxed(&team.roll, 0, sizeof(team.roll));
    if (count_of(Roll::parked, roll) == 0) return false;
    release_fence();
    return true;
  }

  /// Gives the stripes that this group is to adopt.
  WARPSHMEM_INLINE uint64_t leave(bool parks) {
    TeamState& team = member_.team;
    if (!member_.group.any(member_.group.rank() == 0 && sign_off(parks))) return 0;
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
  uint32_t roll_ = 0;  ///< as this group's first thread has last seen it
  bool has_let_ = false;
  Backoff idle_;  ///< lasts while none of the adopted stripes can go on
};

}  // namespace warpshmem
