// Small collectives, by the LL protocol. Only inboxes are written remotely, so any overlap of
// source and destination is safe, and no member needs to wait for another before it sends.
#pragma once

#include "../copy/partial.h"
#include "../primitives/group.h"
#include "call.h"
#include "ll_protocol.h"

namespace warpshmem {

/// A team that is not flat takes up to this many bytes through its schedule, a mailbox at a time.
constexpr size_t kScheduledBytes = size_t{8} * kMailboxBytes;

/// The most that a flat team sends as messages, by the scope of the call. A thread takes its
/// messages in turn, so few threads soon do better with the two syncs of a bulk call. A block may
/// be narrow, but the library's own kernel is not. Tuned with `scripts/compare sweep` on an H100.
template <class Group>
constexpr size_t kMessageBytes = kMailboxBytes;
#ifdef __CUDA_ARCH__
template <>
inline constexpr size_t kMessageBytes<Thread> = 64;
template <>
inline constexpr size_t kMessageBytes<Block> = 4 << 10;
#endif
constexpr size_t kStreamMessageBytes = 16 << 10;

/// Depends only on what is equal on all members, since they must agree.
WARPSHMEM_INLINE bool is_small(const Collective& call, const TeamShape& shape,
                               size_t message_bytes) {
  if (shape.steps == 0) {
    return call.bytes() <=
           smaller<size_t>(message_bytes, mailboxes_of_member(shape.size) * kMailboxBytes);
  }
  const size_t slices = call.gathers() ? static_cast<size_t>(shape.size) : 1;
  return !call.scatters() && call.bytes() * slices <= kScheduledBytes;
}

/// Calls `visit(rank, offset)` for each member and each vector of `bytes`.
template <class Member, class Visit>
WARPSHMEM_INLINE void for_each_message(const Member& member, unsigned bytes, Visit visit) {
  if constexpr (Member::GroupType::kLanes == 1) {
    // A lone thread is bound by its instructions, of which a division takes dozens.
    WARPSHMEM_NO_UNROLL
    for (unsigned rank = 0; rank < member.size(); ++rank) {
      for_each_vector(member.group, bytes, [&](unsigned offset) { visit(rank, offset); });
    }
  } else {
    const auto padded = static_cast<unsigned>(round_up(bytes, sizeof(Vector)));
    for_each_vector(member.group, padded * member.size(),
                    [&](unsigned place) { visit(place / padded, place % padded); });
  }
}

/// Combines the members' vectors in rank order, which makes the result the same on all.
template <class Member>
WARPSHMEM_INLINE Vector reduce_mailboxes(const Member& member, const LlExchange<Member>& exchange,
                                         unsigned offset, Reduction reduction) {
  constexpr unsigned kBatch = WARPSHMEM_SPARES_REGISTERS ? 4 >> kLoadsGivenUp : 4;
  const unsigned mailboxes = mailboxes_of_member(member.shape.size);
  Vector total = {};
  WARPSHMEM_NO_UNROLL
  for (unsigned first = 0; first < member.size();) {
    Vector payloads[kBatch];
    spin_until(member.abort_flag(), [&] {
      bool complete = true;
      WARPSHMEM_UNROLL
      for (unsigned k = 0; k < kBatch; ++k) {
        const Packet packet =
            exchange.load_packet(smaller(first + k, member.size() - 1) * mailboxes, offset);
        complete &= exchange.has_arrived(packet);
        payloads[k] = exchange.payload_of(packet);
      }
      return complete;
    });
    // The payloads move up a place each turn, so that the operator is inlined once.
    WARPSHMEM_NO_UNROLL
    for (const unsigned end = smaller(first + kBatch, member.size()); first < end; ++first) {
      total = first == 0 ? payloads[0] : reduction(total, payloads[0]);
      WARPSHMEM_UNROLL
      for (unsigned k = 1; k < kBatch; ++k) payloads[k - 1] = payloads[k];
    }
  }
  return total;
}

/// Every member sends to every member, itself included, and then reads its inbox.
template <class Member>
WARPSHMEM_INLINE void run_small_flat(const Member& member, const Collective& call) {
  const LlExchange<Member> exchange(member);
  const auto bytes = static_cast<unsigned>(call.bytes());
  const unsigned mailboxes = mailboxes_of_member(member.shape.size);
  const bool broadcasts = call.kind == Collective::Kind::broadcast;

  // In a broadcast the others send one empty vector, so that everyone still hears from everyone.
  const bool sends_payload = !broadcasts || member.shape.rank == call.root;
  const unsigned sent = has_given_up(member.abort_flag()) ? 0 : sends_payload ? bytes : 1;
  for_each_message(member, sent, [&](unsigned rank, unsigned offset) {
    const char* from = call.from() + (call.scatters() ? rank * bytes : 0) + offset;
    exchange.send_mapped(
        member.pe(rank), member.rank() * mailboxes, offset,
        sends_payload ? load_partial(from, vector_bytes(offset, bytes)) : Vector{});
  });
  member.group.sync();

  if (call.reduces()) {
    for_each_vector(member.group, bytes, [&](unsigned offset) {
      store_partial(call.to() + offset, reduce_mailboxes(member, exchange, offset, call.reduction),
                    vector_bytes(offset, bytes));
    });
  } else if (broadcasts) {
    // The root's vectors, and then the first of each member.
    const auto padded = static_cast<unsigned>(round_up(bytes, sizeof(Vector)));
    for_each_vector(member.group, padded + member.size() * sizeof(Vector), [&](unsigned place) {
      const bool is_payload = place < padded;
      const unsigned rank = is_payload ? call.root : (place - padded) / sizeof(Vector);
      const Vector payload = exchange.receive(rank * mailboxes, is_payload ? place : 0);
      if (is_payload) store_partial(call.to() + place, payload, vector_bytes(place, bytes));
    });
  } else {
    for_each_message(member, bytes, [&](unsigned rank, unsigned offset) {
      store_partial(call.to() + rank * bytes + offset, exchange.receive(rank * mailboxes, offset),
                    vector_bytes(offset, bytes));
    });
  }
  member.group.sync();
}

/// Combines the staging buffer's vectors from `start` to `end` across the team, in log N rounds.
template <class Member>
WARPSHMEM_INLINE void combine_by_schedule(const Member& member, unsigned start, unsigned end,
                                          Reduction reduction) {
  const LlExchange<Member> exchange(member);
  WARPSHMEM_NO_UNROLL
  for (unsigned i = 0; i < member.team.shape.steps; ++i) {
    // A word at a time, so that a network's code is inlined once and has the most registers.
    WARPSHMEM_NO_UNROLL
    for (unsigned place = start + member.group.rank() * sizeof(Vector); (place & ~8U) < end;) {
      const Step step = member.team.schedule[no_hoist(i)];
      char* const value = member.team.stage + place;
      const unsigned offset = place % kMailboxBytes;
      if (step.action == Step::Action::send) {
        exchange.send(step.pe, step.mailbox, offset, PlainAccess::load(value, 8));
        place = no_hoist(place) ^ 8;
        if (place % sizeof(Vector) != 0) continue;
      } else {
        Vector theirs = exchange.receive(step.mailbox, offset);
        if (step.action != Step::Action::replace) {
          const Vector ours = PlainAccess::load(value);
          const bool appends = step.action == Step::Action::append;
          theirs = reduction(appends ? ours : theirs, appends ? theirs : ours);
        }
        PlainAccess::store(value, theirs);
      }
      place += member.group.size() * sizeof(Vector);
    }
  }
  member.reload_shape();
}

/// Broadcast and fcollect are reductions too: each byte is zero on all members but one, and the
/// default operator is a bitwise or.
template <class Member>
WARPSHMEM_INLINE void run_small_by_schedule(const Member& member, const Collective& call) {
  const auto bytes = static_cast<unsigned>(call.bytes());
  const unsigned total = call.gathers() ? bytes * member.size() : bytes;
  const unsigned own_start = call.gathers() ? bytes * member.rank() : 0;
  char* const values = member.team.stage;

  member.group.sync();
  for_each_vector(member.group, total,
                  [&](unsigned offset) { PlainAccess::store(values + offset, {}); });
  member.group.sync();
  if (call.kind != Collective::Kind::broadcast || member.shape.rank == call.root) {
    for_each_vector(member.group, bytes, [&](unsigned offset) {
      const unsigned length = vector_bytes(offset, bytes);
      store_partial(values + own_start + offset, load_partial(call.from() + offset, length),
                    length);
    });
  }
  WARPSHMEM_NO_UNROLL
  for (unsigned done = 0; done < total; done += kMailboxBytes) {
    combine_by_schedule(member, done, smaller(total, done + kMailboxBytes), call.reduction);
  }
  member.group.sync();
  for_each_vector(member.group, total, [&](unsigned offset) {
    store_partial(call.to() + offset, PlainAccess::load(values + offset),
                  vector_bytes(offset, total));
  });
  member.group.sync();
}

}  // namespace warpshmem
