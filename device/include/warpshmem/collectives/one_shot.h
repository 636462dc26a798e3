// A flat team's small device calls: every member sends to every member by the LL protocol, itself
// included, and then reads its inbox. Only inboxes are written remotely, so the buffers may be any
// memory, and no member waits for another before it sends.
#pragma once

#include "ll_protocol.h"

namespace warpshmem {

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

/// Combines the members' vectors in rank order.
template <class Member, class Reducer>
WARPSHMEM_INLINE Vector reduce_mailboxes(const Member& member, const LlExchange<Member>& exchange,
                                         unsigned offset, const Reducer& reducer) {
  // A wide total takes registers, and so do the arguments of a lone thread, which are not uniform.
  constexpr bool kIsTight = sizeof(typename Reducer::Total) > sizeof(Vector) ||
                            kScope<typename Member::GroupType> == Scope::thread;
  constexpr unsigned kBatch = !WARPSHMEM_SPARES_REGISTERS ? 4
                              : kLoadsGivenUp != 0        ? 2
                              : kIsTight                  ? 3
                                                          : 4;
  typename Reducer::Total total = {};
  WARPSHMEM_NO_UNROLL
  for (unsigned first = 0; first < member.size();) {
    Vector payloads[kBatch];
    exchange.await([&] {
      bool complete = true;
      WARPSHMEM_UNROLL
      for (unsigned k = 0; k < kBatch; ++k) {
        const Packet packet = exchange.load_packet(smaller(first + k, member.size() - 1), offset);
        complete &= exchange.has_arrived(packet);
        payloads[k] = exchange.payload_of(packet);
      }
      return complete;
    });
    // The payloads move up a place each turn, so that the operator is inlined once.
    WARPSHMEM_NO_UNROLL
    for (const unsigned end = smaller(first + kBatch, member.size()); first < end; ++first) {
      if (first == 0) {
        total = reducer.start(payloads[0]);
      } else {
        reducer.add(total, payloads[0]);
      }
      WARPSHMEM_UNROLL
      for (unsigned k = 1; k < kBatch; ++k) payloads[k - 1] = payloads[k];
    }
  }
  return reducer.finish(total);
}

/// A member that has no payload for another sends one
/// empty vector, so that everyone still hears from everyone.
template <class Member, class Call>
WARPSHMEM_INLINE void send_one_shot(const Member& member, const LlExchange<Member>& exchange,
                                    const Call& call) {
  const auto bytes = static_cast<unsigned>(call.bytes());
  const bool is_silent = is_from_root(call.kind) && member.shape.rank != call.root;
  const unsigned sent = has_given_up(member.abort_flag()) ? 0 : is_silent ? 1 : bytes;
  for_each_message(member, sent, [&](unsigned rank, unsigned offset) {
    const size_t start = (scatters(call.kind) ? rank * call.bytes() : 0) + offset;
    exchange.send(
        rank, offset,
        is_silent ? Vector{} : load_partial(call.from() + start, vector_bytes(offset, bytes)));
  });
}

/// The group has synchronised since it sent, so the destination may overlap the source.
template <class Member, class Call>
WARPSHMEM_INLINE void receive_one_shot(const Member& member, const LlExchange<Member>& exchange,
                                       const Call& call) {
  const auto bytes = static_cast<unsigned>(call.bytes());
  const auto store = [&](size_t slice, unsigned offset, Vector payload) {
    store_partial(call.to() + slice + offset, payload, vector_bytes(offset, bytes));
  };
  if (is_from_root(call.kind)) {
    // The root's vectors, and then the first of each member.
    const unsigned padded = round_up(bytes, sizeof(Vector));
    for_each_vector(member.group, padded + member.size() * sizeof(Vector), [&](unsigned place) {
      const bool is_payload = place < padded;
      const unsigned rank = is_payload ? call.root : (place - padded) / sizeof(Vector);
      const Vector payload = exchange.receive(rank, is_payload ? place : 0);
      if (is_payload) store(0, place, payload);
    });
  } else if (reduces(call.kind)) {
    call.reducer().visit([&](const WARPSHMEM_AUTO_OR(decltype(call.reducer())) & reducer) {
      for_each_vector(member.group, bytes, [&](unsigned offset) {
        store(0, offset, reduce_mailboxes(member, exchange, offset, reducer));
      });
    });
  } else {
    for_each_message(member, bytes, [&](unsigned rank, unsigned offset) {
      store(rank * call.bytes(), offset, exchange.receive(rank, offset));
    });
  }
}

/// A whole call by one group.
template <class Member, class Call>
WARPSHMEM_INLINE void run_one_shot(const Member& member, const Call& call) {
  Stripe& stripe = member.team.stripes[0];
  const Signature signature = signature_of(call, kScope<typename Member::GroupType>);
  const Turn turn = Turn::take(member, stripe, true);
  const StripeLock lock(member, stripe);
  const LlExchange<Member> exchange(member, stripe, member.team.first_inboxes[0][0], kPlaneBytes,
                                    turn, signature);
  exchange.wipe_idle_inbox_if_due();
  send_one_shot(member, exchange, call);
  // Nobody waits for these flags. They name the call if it is the wrong one.
  FlagExchange<Member>(member, stripe, turn).raise(signature, {}, false);
  lock.verify(member);
  member.group.sync();
  receive_one_shot(member, exchange, call);
  StripeLock::release(member, stripe);
  member.group.sync();
}

}  // namespace warpshmem
