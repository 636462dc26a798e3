// The LL (low-latency) protocol: payload that carries its own flags, so that no fence is needed.
// Each 8-byte word holds 4 bytes of payload, the number of the exchange, and a quarter of a digest
// of the call's signature. So a word of another call is never taken.
//
// Exchanges use a stripe's two inboxes in turn. That is safe because in every exchange each member
// hears from every other: nobody can write an inbox for exchange n + 2 before all have entered
// n + 1, and so have finished reading n.
#pragma once

#include "../copy/partial.h"
#include "flags.h"

namespace warpshmem {

/// Sixteen bytes of payload. Each half lies in one plane of an inbox, so that neighbouring threads
/// store to neighbouring addresses, and a link's packets are full.
struct Packet {
  Vector halves[2];
};

/// A plane holds a mailbox for each member.
WARPSHMEM_INLINE constexpr unsigned mailbox_bytes(unsigned plane_bytes, unsigned members) {
  return plane_bytes >> (members <= 2 ? 1 : members <= 4 ? 2 : members <= 8 ? 3 : 4);
}

template <class Member>
class LlExchange {
 public:
  /// The digest is the whole signature while the count and the row length are below 2^24.
  WARPSHMEM_INLINE LlExchange(const Member& member, Stripe& stripe, char* inboxes,
                              unsigned plane_bytes, Turn turn, Signature signature)
      : member_(member),
        stripe_(stripe),
        inboxes_(inboxes),
        plane_bytes_(plane_bytes),
        number_(turn.ll_number()),
        signature_(signature) {}

  [[nodiscard]] WARPSHMEM_INLINE bool is_wipe_due() const { return number_ >= Turn::kLlPeriod - 2; }

  /// Numbers repeat, so each inbox is wiped once in their period. No peer can write the idle inbox
  /// until it has our part of this exchange, and the fence puts the wipe before that.
  WARPSHMEM_INLINE void wipe_idle_inbox_if_due() const {
    if (!is_wipe_due()) return;
    char* const inbox = inboxes_ + (1 - number_ % 2) * 2 * plane_bytes_;
    member_.group.sync();
    for_each_vector(member_.group, 2 * plane_bytes_,
                    [&](unsigned offset) { store_pair_relaxed(inbox + offset, {}); });
    member_.group.sync();
    full_fence();
  }

  WARPSHMEM_INLINE void send(unsigned rank, unsigned offset, Vector payload) const {
    char* const half = slot(member_.rank(), offset) + member_.distance_to(rank);
    store_pair_relaxed(half, tagged(payload.low, 0));
    store_pair_relaxed(half + plane_bytes_, tagged(payload.high, 2));
  }

  /// One look at a slot. Several looks made before any is examined share one memory latency.
  [[nodiscard]] WARPSHMEM_INLINE Packet load_packet(unsigned rank, unsigned offset) const {
    const char* const half = slot(rank, offset);
    return {{load_pair_relaxed(half), load_pair_relaxed(half + plane_bytes_)}};
  }

  [[nodiscard]] WARPSHMEM_INLINE bool has_arrived(const Packet& packet) const {
    const auto wrong_bits = [&](uint64_t word, unsigned index) {
      return static_cast<uint32_t>(word >> 32) ^ tag(index);
    };
    return (wrong_bits(packet.halves[0].low, 0) | wrong_bits(packet.halves[0].high, 1) |
            wrong_bits(packet.halves[1].low, 2) | wrong_bits(packet.halves[1].high, 3)) == 0;
  }

  static WARPSHMEM_INLINE Vector payload_of(const Packet& packet) {
    return {untagged(packet.halves[0]), untagged(packet.halves[1])};
  }

  template <class IsDone>
  WARPSHMEM_INLINE void await(IsDone is_done) const {
    await_in_call(member_, stripe_, is_done);
  }

  WARPSHMEM_INLINE Vector receive(unsigned rank, unsigned offset) const {
    Packet packet;
    await([&] {
      packet = load_packet(rank, offset);
      return has_arrived(packet);
    });
    return payload_of(packet);
  }

 private:
  [[nodiscard]] WARPSHMEM_INLINE char* slot(unsigned rank, unsigned offset) const {
    const unsigned mailbox = mailbox_bytes(plane_bytes_, static_cast<unsigned>(member_.shape.size));
    return inboxes_ + (number_ % 2 * 2 * plane_bytes_ + rank * mailbox + offset);
  }

  /// No tag is zero.
  [[nodiscard]] WARPSHMEM_INLINE uint32_t tag(unsigned word) const {
    // Only the library's calls are so long that they need the last word.
    const uint64_t rest =
        Member::kIsLibrary ? signature_.count >> 16 | signature_.form >> 32 << 8 : 0;
    const uint64_t digest = word == 0   ? signature_.count
                            : word == 1 ? signature_.form
                            : word == 2 ? signature_.form >> 16
                                        : rest;
    return (number_ | Turn::kLlPeriod) << 16 | (static_cast<uint32_t>(digest) & 0xffff);
  }
  [[nodiscard]] WARPSHMEM_INLINE Vector tagged(uint64_t payload, unsigned first_word) const {
    return {uint64_t{tag(first_word)} << 32 | (payload & 0xffffffff),
            uint64_t{tag(first_word + 1)} << 32 | payload >> 32};
  }
  static WARPSHMEM_INLINE uint64_t untagged(Vector pair) {
    return (pair.low & 0xffffffff) | pair.high << 32;
  }

  const Member& member_;
  Stripe& stripe_;
  char* inboxes_;
  unsigned plane_bytes_;
  unsigned number_;
  Signature signature_;
};

}  // namespace warpshmem
