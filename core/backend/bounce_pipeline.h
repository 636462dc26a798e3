// A stream's put or get whose local buffer no network can reach. Each warp of one block carries its
// pieces through a slot of a buffer that the network does reach, so that some copy while the pieces
// of the others are on the wire.
#pragma once

#include "warpshmem/copy/copy.h"
#include "warpshmem/operations/requests.h"
#include "warpshmem/primitives/counter.h"
#include "warpshmem/primitives/spin.h"

namespace warpshmem {

/// It starts out zeroed, and all streams share it.
struct BounceBuffer {
  /// As many as the frames that the proxy may keep in flight to one peer.
  static constexpr unsigned kSlots = 16;
  static constexpr size_t kAlignment = 4096;
  /// With its headers, it fits one frame.
  static constexpr size_t kPayloadBytes = (size_t{512} << 10) - kAlignment;
  /// The proxy sends nothing shorter by RMA over sockets.
  static constexpr size_t kLeastPiece = size_t{32} << 10;

  struct Slot {
    uint32_t is_taken;
    alignas(kAlignment) char payload[kPayloadBytes];
  };

  Slot slots[kSlots];
};

struct LinkTransfer {
  void* remote;
  void* local;
  size_t bytes;
  bool puts;

  template <class Group, class AnyLink>
  WARPSHMEM_INLINE void run(const Group& group, const AnyLink& link, Completion completion) const {
    if (puts) {
      link.put(group, remote, local, bytes, completion);
    } else {
      link.get(group, local, remote, bytes, completion);
    }
  }
};

/// Moves a piece that fits the slot, as far as a blocking call would. A slot's holder waits only
/// for the network, so streams cannot block each other for good.
template <class Group, class AnyLink>
WARPSHMEM_INLINE void carry_piece(const Group& group, const AnyLink& link,
                                  const LinkTransfer& whole, size_t done, size_t bytes,
                                  BounceBuffer::Slot& slot, AbortFlag* const& abort_flag) {
  constexpr unsigned kPause = 32;
  char* const local = static_cast<char*>(whole.local) + done;
  if (group.rank() == 0) {
    spin_until(
        abort_flag, [&] { return exchange(slot.is_taken, 1U) == 0; },
        [](Backoff& backoff) { backoff.pause_behind(kPause); });
  }
  group.sync();
  if (whole.puts) copy<PlainAccess>(group, slot.payload, local, bytes);
  group.sync();
  if (group.rank() == 0) {
    const LinkTransfer part = {static_cast<char*>(whole.remote) + done, slot.payload, bytes,
                               whole.puts};
    part.run(Thread{}, link, Completion::blocking);
  }
  group.sync();
  if (!whole.puts) copy<PeerAccess>(group, local, slot.payload, bytes);
  group.sync();
  if (group.rank() == 0) {
    release_fence();  // our reads end before the next holder's exchange
    store_after_fence(&slot.is_taken, 0, 4);
  }
}

/// The length of the pieces that share `bytes` among the slots.
WARPSHMEM_INLINE size_t bounce_piece(size_t bytes) {
  const size_t share = round_up(divide_up(bytes, BounceBuffer::kSlots), BounceBuffer::kAlignment);
  return smaller(larger(share, size_t{BounceBuffer::kLeastPiece}),
                 size_t{BounceBuffer::kPayloadBytes});
}

/// One group calls it for each slot. When all have returned, the transfer is as far as a blocking
/// call.
template <class Group, class AnyLink>
WARPSHMEM_INLINE void move_through_slot(const Group& group, const AnyLink& link,
                                        const LinkTransfer& whole, BounceBuffer& buffer,
                                        unsigned index, AbortFlag* const& abort_flag) {
  const size_t piece = bounce_piece(whole.bytes);
  BounceBuffer::Slot& slot = buffer.slots[index];
  WARPSHMEM_NO_UNROLL
  for (size_t done = index * piece; done < whole.bytes; done += BounceBuffer::kSlots * piece) {
    carry_piece(group, link, whole, done, smaller(piece, whole.bytes - done), slot, abort_flag);
  }
}

}  // namespace warpshmem
