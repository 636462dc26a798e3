// The LL (low-latency) protocol: payload that carries its own flags, so that no fence is needed.
//
// Exchanges use a team's two inboxes in turn. That is safe because in every exchange each member
// hears, directly or not, from every other: nobody can write an inbox for exchange n + 2 before all
// have entered n + 1, and so have finished reading n.
#pragma once

#include "../copy/partial.h"
#include "../operations/requests.h"
#include "../primitives/spin.h"
#include "team.h"

namespace warpshmem {

/// Tags repeat after this many exchanges, so each inbox is wiped once in such a period.
constexpr uint32_t kTagPeriod = uint32_t{1} << 31;

template <class Member>
class LlExchange {
 public:
  explicit WARPSHMEM_INLINE LlExchange(const Member& member)
      : member_(member), tag_(member.next(member.team.exchanges) | kTagPeriod) {
    if (tag_ % kTagPeriod >= kTagPeriod - 2) wipe_idle_inbox();
  }

  /// Sends half a vector. `offset` is a multiple of 8, which may run on into those next mailboxes
  /// that are the caller's.
  WARPSHMEM_INLINE void send(int pe, unsigned mailbox, unsigned offset, uint64_t payload) const {
    if (has_given_up(member_.abort_flag())) return;
    member_.routes.here().data({pe}).store_pair(&slot(mailbox, offset).halves[offset / 8 % 2],
                                                tagged(payload));
  }

  /// The same for a whole vector, within a flat team.
  WARPSHMEM_INLINE void send_mapped(int pe, unsigned mailbox, unsigned offset,
                                    Vector payload) const {
    Packet& packet = slot(mailbox, offset);
    const auto link = member_.routes.mapped(pe);
    link.store_pair(&packet.halves[0], tagged(payload.low));
    link.store_pair(&packet.halves[1], tagged(payload.high));
  }

  /// One look at a slot. Several looks made before any is examined share one memory latency.
  [[nodiscard]] WARPSHMEM_INLINE Packet load_packet(unsigned mailbox, unsigned offset) const {
    const Packet& packet = slot(mailbox, offset);
    return {{load_pair_relaxed(&packet.halves[0]), load_pair_relaxed(&packet.halves[1])}};
  }

  [[nodiscard]] WARPSHMEM_INLINE bool has_arrived(const Packet& packet) const {
    return has_tags(packet.halves[0]) && has_tags(packet.halves[1]);
  }

  static WARPSHMEM_INLINE Vector payload_of(const Packet& packet) {
    return {untagged(packet.halves[0]), untagged(packet.halves[1])};
  }

  WARPSHMEM_INLINE Vector receive(unsigned mailbox, unsigned offset) const {
    Packet packet;
    spin_until(member_.abort_flag(), [&] {
      packet = load_packet(mailbox, offset);
      return has_arrived(packet);
    });
    return payload_of(packet);
  }

 private:
  [[nodiscard]] WARPSHMEM_INLINE Packet& slot(unsigned mailbox, unsigned offset) const {
    return member_.team.inboxes[tag_ % 2][mailbox * kMailboxPackets + offset / sizeof(Vector)];
  }

  [[nodiscard]] WARPSHMEM_INLINE Vector tagged(uint64_t word) const {
    const uint64_t tag = uint64_t{tag_} << 32;
    return {tag | (word & 0xffffffff), tag | word >> 32};
  }
  [[nodiscard]] WARPSHMEM_INLINE bool has_tags(Vector pair) const {
    return pair.low >> 32 == tag_ && pair.high >> 32 == tag_;
  }
  static WARPSHMEM_INLINE uint64_t untagged(Vector pair) {
    return (pair.low & 0xffffffff) | pair.high << 32;
  }

  /// No peer can write the other inbox until it has our part of this exchange, and the fence puts
  /// the wipe before that. No tag is zero.
  WARPSHMEM_INLINE void wipe_idle_inbox() const {
    auto& inbox = member_.team.inboxes[1 - tag_ % 2];
    for_each_vector(member_.group, sizeof inbox,
                    [&](unsigned offset) { store_pair_relaxed(advance(&inbox, offset), {}); });
    member_.group.sync();
    full_fence();
  }

  const Member& member_;
  uint32_t tag_;
};

}  // namespace warpshmem
