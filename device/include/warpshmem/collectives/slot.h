// Staging: data for a peer goes to a slot of its inbox, and a flag follows. A mapped peer's slot is
// written in place. Any other's is put together in our outbox, and crosses as one message.
#pragma once

#include "member.h"

namespace warpshmem {

/// A slot's payload starts on a cache line. The sender's Signature lies just before it.
constexpr unsigned kSlotHeader = 128;

WARPSHMEM_INLINE Signature signature_before(const char* payload) {
  const Vector words = load_pair_relaxed(payload - sizeof(Vector));
  return {words.low, words.high};
}

template <class Member>
class SlotAtPeer {
 public:
  /// Both addresses are those of a payload, in our own heap. The stripe picks the channel, so that
  /// stripes spread over a NIC's queues.
  WARPSHMEM_INLINE SlotAtPeer(const Member& member, int pe, unsigned stripe, char* inbox,
                              char* outbox)
      : member_(member), target_{pe, static_cast<int>(stripe)}, inbox_(inbox), outbox_(outbox) {
    is_mapped_ = member.routes.find_mapping(pe, distance_);
  }

  [[nodiscard]] WARPSHMEM_INLINE bool is_mapped() const { return is_mapped_; }
  [[nodiscard]] WARPSHMEM_INLINE char* payload() const {
    return is_mapped_ ? inbox_ + distance_ : outbox_;
  }
  WARPSHMEM_INLINE void sign(Signature signature) const {
    store_pair_relaxed(payload() - sizeof(Vector), {signature.count, signature.form});
  }

  /// To a mapped peer, after a release_fence(). Pairs with the load_acquire() of the flag.
  WARPSHMEM_INLINE void set_mapped(uint64_t& flag, uint64_t value) const {
    member_.routes.mapped(target_.pe).store(&flag, value, 8);
  }

  /// To any other. With `is_signed`, the signature and `bytes` of payload land before the flag. The
  /// outbox is free again once the peer has answered.
  template <class Poster>
  WARPSHMEM_INLINE void post(const Poster& poster, bool is_signed, size_t bytes, uint64_t& flag,
                             uint64_t value) const {
    member_.routes.here().unmapped(target_).put_and_set(
        poster, inbox_ - sizeof(Vector), outbox_ - sizeof(Vector),
        is_signed ? sizeof(Vector) + bytes : 0, &flag, value);
  }

 private:
  const Member& member_;
  Target target_;
  char* inbox_;
  char* outbox_;
  ptrdiff_t distance_ = 0;
  bool is_mapped_;
};

}  // namespace warpshmem
