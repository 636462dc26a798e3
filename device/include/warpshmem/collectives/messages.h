// Messages between pairs of members: sends, receives, and the alltoalls that do not go by the tree.
//
// In round r, the member i deals with the member (r - i) mod n. A message is spread over a few
// strands. On each, the pair has a FIFO of two slots each way, which the receiver frees by credits.
//
// A small team has a stripe for every round and strand. Its pairs then never wait for each other,
// and a sender may fill both slots before the receiver has come. In a larger team a stripe takes
// several rounds in turn, so the receiver must first say that the slots are the sender's.
#pragma once

#include "combine.h"
#include "slot.h"
#include "stripes.h"

namespace warpshmem {

/// Below this, a message is not worth another strand.
constexpr size_t kStrandBytes = 32 << 10;

struct Message {
  char* data;
  size_t bytes;
  Signature signature;
  bool exists = true;
};

/// The messages of an alltoall. Any other list has the same members.
template <class Call>
struct EqualSlices {
  const Call& call;
  Scope scope;

  /// The first round, from `round` on in steps of `stride`, that may have messages.
  [[nodiscard]] static WARPSHMEM_INLINE unsigned busy_round(unsigned round, unsigned /*stride*/) {
    return round;
  }
  [[nodiscard]] WARPSHMEM_INLINE bool is_in_place() const { return call.to() == call.from(); }
  /// Message `index` of those to, or from, the member `peer`.
  [[nodiscard]] WARPSHMEM_INLINE Message find(bool is_sent, unsigned peer, unsigned index) const {
    return {(is_sent ? const_cast<char*>(call.from()) : call.to()) + peer * call.bytes(),
            call.bytes(), signature_of(call, scope), index == 0};
  }
};

/// A program for stripes.h.
template <class Member, class List>
class Messages {
 public:
  /// One direction of a pair.
  struct Fifo {
    char* next;
    size_t left;      ///< of the strand's part of the message
    uint32_t pieces;  ///< ever sent, or taken
    uint16_t begun;   ///< messages
    bool is_open;
  };
  struct Cursor {
    Fifo out;
    Fifo in;
    uint32_t round;
    uint8_t stripe;
    bool has_entered;  ///< the round
    bool has_sent;     ///< in the last step, which was a piece of `sent_bytes`
    uint32_t sent_bytes;
  };

  WARPSHMEM_INLINE Messages(const Member& member, const List& list)
      : member_(member), list_(list), pairs_(member.team.pairs) {}

  [[nodiscard]] WARPSHMEM_INLINE Cursor begin(unsigned stripe) const {
    return {{}, {}, stripe / pairs_.strands, static_cast<uint8_t>(stripe), false, false, 0};
  }

  /// The first thread looks for all.
  [[nodiscard]] WARPSHMEM_INLINE unsigned poll(const Cursor& cursor) const {
    if (member_.group.rank() != 0 || !has_peer(cursor)) return kReady;
    const Pair& pair = pair_of(cursor, peer_of(cursor));
    const Fifo& out = cursor.out;
    const Fifo& in = cursor.in;
    const uint64_t credit = load_acquire(&pair.credit, 8);
    const uint32_t in_flight = out.pieces - static_cast<uint32_t>(credit >> 32);
    unsigned news = 0;
    if (!out.is_open && !in.is_open && (has_own_slots() || in_flight == 0)) news |= kIsOver;
    if (out.is_open && in_flight < (has_own_slots() ? 2 : credit % 4)) news |= kCanSend;
    // In place, a piece overwrites the one that goes the other way.
    const bool has_room = !list_.is_in_place() || !out.is_open || out.next > in.next;
    if (in.is_open && has_room &&
        static_cast<uint32_t>(load_acquire(&pair.arrived, 8)) != in.pieces) {
      require_equal(list_.find(false, peer_of(cursor), in.begun - 1U).signature, peer_of(cursor),
                    signature_before(slot_of(cursor, false, in.pieces)));
      news |= kCanTake;
    }
    return news;
  }

  WARPSHMEM_INLINE void inspect(const Cursor& /*cursor*/) const {}

  WARPSHMEM_INLINE bool step(Cursor& cursor, unsigned news) const {
    const auto& group = member_.group;
    const bool sends = group.any((news & kCanSend) != 0);
    const bool takes = group.any((news & kCanTake) != 0);
    const bool is_over = group.any((news & kIsOver) != 0);
    if constexpr (Member::kIsLibrary) {
      move_data(cursor, sends, takes);
      advance(cursor, sends, takes, is_over);
    } else {
      // A program's kernel has no registers for the cursor.
      auto& saved = saved_cursor<Cursor>(member_, cursor.stripe);
      move_data(saved, sends, takes);
      group.sync();
      if (group.rank() == 0) advance(saved, sends, takes, is_over);
      group.sync();
      cursor = saved;
    }
    group.sync();
    return cursor.has_entered;
  }

  /// Tells the peer of the piece that has been sent, if one has, and of our credit.
  WARPSHMEM_INLINE void publish(const Cursor& cursor) const {
    using Poster = typename PosterOf<typename Member::GroupType>::type;
    if (member_.group.rank() >= Poster::kLanes || !has_peer(cursor) ||
        has_given_up(member_.abort_flag()))
      return;
    Pair& pair = pair_of(cursor, peer_of(cursor));
    const bool grants = credit_of(cursor) != pair.granted;
    Poster::sync();
    if (member_.group.rank() == 0) {
      pair.sent = cursor.out.pieces;
      pair.taken = cursor.in.pieces;
      pair.granted = credit_of(cursor);
      if (cursor.has_sent || grants) release_fence();
    }
    WARPSHMEM_NO_UNROLL
    for (unsigned due = (cursor.has_sent ? 1U : 0U) | (grants ? 2U : 0U); due != 0;
         due &= due - 1) {
      const unsigned is_credit = ~due & 1;
      const SlotAtPeer<Member> slot = slot_at_peer(cursor, cursor.out.pieces - 1);
      Pair& theirs = pair_of(cursor, member_.rank());
      uint64_t& flag = is_credit != 0 ? theirs.credit : theirs.arrived;
      const uint64_t value = is_credit != 0 ? credit_of(cursor) : cursor.out.pieces;
      if (!slot.is_mapped()) {
        slot.post(Poster{}, is_credit == 0, cursor.sent_bytes, flag, value);
        member_.reload_shape();
      } else if (member_.group.rank() == 0) {
        slot.set_mapped(flag, value);
      }
    }
  }

 private:
  // What the first thread's poll says.
  static constexpr unsigned kCanSend = 2;
  static constexpr unsigned kCanTake = 4;
  static constexpr unsigned kIsOver = 8;

  /// It hides its width, since under -rdc a division of 16 bits is a call, which costs registers.
  [[nodiscard]] WARPSHMEM_INLINE unsigned strands() const {
    return no_hoist(unsigned{pairs_.strands});
  }
  [[nodiscard]] WARPSHMEM_INLINE unsigned rounds_apart() const {
    return pairs_.stripes / strands();
  }
  [[nodiscard]] WARPSHMEM_INLINE bool has_own_slots() const {
    return member_.size() * pairs_.strands <= pairs_.stripes;
  }
  [[nodiscard]] WARPSHMEM_INLINE unsigned peer_of(const Cursor& cursor) const {
    return cursor.round - member_.rank() + (cursor.round < member_.rank() ? member_.size() : 0);
  }
  [[nodiscard]] WARPSHMEM_INLINE bool has_peer(const Cursor& cursor) const {
    return cursor.has_entered && peer_of(cursor) != member_.rank();
  }
  [[nodiscard]] WARPSHMEM_INLINE bool is_with_self(const Cursor& cursor) const {
    return cursor.has_entered && peer_of(cursor) == member_.rank();
  }
  [[nodiscard]] WARPSHMEM_INLINE Pair& pair_of(const Cursor& cursor, unsigned rank) const {
    return pairs_.ends[rank * pairs_.strands + cursor.stripe % strands()];
  }
  /// The outboxes lie after all the inboxes.
  [[nodiscard]] WARPSHMEM_INLINE char* slot_of(const Cursor& cursor, bool is_outbox,
                                               uint32_t piece) const {
    const unsigned index = ((is_outbox ? pairs_.stripes : 0) + cursor.stripe) * 2 + piece % 2;
    return pairs_.scratch + (index * pairs_.slot_bytes + kSlotHeader);
  }
  [[nodiscard]] WARPSHMEM_INLINE SlotAtPeer<Member> slot_at_peer(const Cursor& cursor,
                                                                 uint32_t piece) const {
    return {member_, member_.pe(peer_of(cursor)), cursor.stripe, slot_of(cursor, false, piece),
            slot_of(cursor, true, piece)};
  }
  [[nodiscard]] WARPSHMEM_INLINE uint32_t piece_of(const Fifo& fifo) const {
    return static_cast<uint32_t>(smaller<size_t>(fifo.left, pairs_.slot_bytes - kSlotHeader));
  }
  [[nodiscard]] WARPSHMEM_INLINE uint64_t credit_of(const Cursor& cursor) const {
    const Fifo& in = cursor.in;
    const unsigned ready = has_own_slots() || !in.is_open ? 0 : in.left > piece_of(in) ? 2 : 1;
    return uint64_t{in.pieces} << 32 | ready;
  }

  WARPSHMEM_INLINE void require_equal(Signature ours, unsigned peer, Signature theirs) const {
    if (ours.count == theirs.count && ours.form == theirs.form) return;
    member_.refuse_mismatch(ours, member_.pe(peer), theirs, true);
  }

  /// False if no round is left.
  WARPSHMEM_INLINE bool enter(Cursor& cursor) const {
    cursor.round = list_.busy_round(cursor.round, rounds_apart());
    const bool exists = cursor.round < member_.size();
    if (member_.group.rank() == 0) {
      member_.team.stripes[cursor.stripe].message_peer = exists ? peer_of(cursor) + 1 : 0;
    }
    if (!exists) return false;
    cursor.out = cursor.in = {};
    if (peer_of(cursor) != member_.rank()) {
      cursor.out.pieces = pair_of(cursor, peer_of(cursor)).sent;
      cursor.in.pieces = pair_of(cursor, peer_of(cursor)).taken;
    }
    cursor.has_entered = true;
    return true;
  }

  /// Opens the next message that has a part on this strand. An empty one has on the first.
  WARPSHMEM_INLINE void open_next(const Cursor& cursor, Fifo& fifo, bool is_sent) const {
    const unsigned strand = cursor.stripe % strands();
    WARPSHMEM_NO_UNROLL
    while (!fifo.is_open) {
      const Message message = list_.find(is_sent, peer_of(cursor), fifo.begun);
      if (!message.exists) return;
      const auto used = static_cast<unsigned>(
          Member::kIsLibrary ? smaller<size_t>(message.bytes / kStrandBytes + 1, pairs_.strands)
                             : 1);
      const Span span = Span{0, message.bytes}.part(strand, used);
      fifo = {message.data + span.offset, span.bytes, fifo.pieces,
              static_cast<uint16_t>(fifo.begun + 1), strand < used};
    }
  }

  /// Copies a piece to the peer's slot and one from ours, or else a whole message to ourselves.
  WARPSHMEM_INLINE void move_data(const Cursor& cursor, bool sends, bool takes) const {
    const Fifo& out = cursor.out;
    const Fifo& in = cursor.in;
    if (is_with_self(cursor) && (out.is_open || in.is_open)) {
      require_equal(list_.find(false, member_.rank(), in.begun - 1U).signature, member_.rank(),
                    list_.find(true, member_.rank(), out.begun - 1U).signature);
      takes = in.next != out.next;
    }
    WARPSHMEM_NO_UNROLL
    for (unsigned is_taken = sends ? 0 : 1; is_taken < (takes ? 2U : 1U); ++is_taken) {
      char* to = in.next;
      const char* from = out.next;
      size_t bytes = in.left;
      if (is_taken == 0) {
        const SlotAtPeer<Member> slot = slot_at_peer(cursor, out.pieces);
        if (member_.group.rank() == 0) {
          slot.sign(list_.find(true, peer_of(cursor), out.begun - 1U).signature);
        }
        to = slot.payload();
        bytes = piece_of(out);
      } else if (has_peer(cursor)) {
        from = slot_of(cursor, false, in.pieces);
        bytes = piece_of(in);
      }
      copy_locally(member_.group, to, from, bytes);
    }
  }

  /// Moves the cursor past what move_data() has copied, and opens what comes next.
  WARPSHMEM_INLINE void advance(Cursor& cursor, bool sends, bool takes, bool is_over) const {
    if (is_with_self(cursor)) {
      is_over = !cursor.out.is_open && !cursor.in.is_open;
      cursor.out.is_open = cursor.in.is_open = false;
    }
    if (is_over) {
      cursor.round += rounds_apart();
      cursor.has_entered = false;
    }
    if (!cursor.has_entered && !enter(cursor)) return;
    cursor.has_sent = sends;
    cursor.sent_bytes = piece_of(cursor.out);
    WARPSHMEM_NO_UNROLL
    for (unsigned is_sent = 2; is_sent-- != 0;) {
      Fifo fifo = is_sent != 0 ? cursor.out : cursor.in;
      if (is_sent != 0 ? sends : takes) pass_piece(fifo);
      if (!fifo.is_open) open_next(cursor, fifo, is_sent != 0);
      if (is_sent != 0) {
        cursor.out = fifo;
      } else {
        cursor.in = fifo;
      }
    }
  }

  WARPSHMEM_INLINE void pass_piece(Fifo& fifo) const {
    const uint32_t bytes = piece_of(fifo);
    fifo = {fifo.next + bytes, fifo.left - bytes, fifo.pieces + 1, fifo.begun, fifo.left != bytes};
  }

  const Member& member_;
  const List& list_;
  const Pairs& pairs_;
};

}  // namespace warpshmem
