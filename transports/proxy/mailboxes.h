// Frames between the proxies of one node, in shared memory. Each PE writes only its own mailbox and
// its peers read the frames there, so nobody takes a lock, and a death blocks no survivor.
#pragma once

#include <deque>
#include <vector>

#include "transports/proxy/frame_link.h"

namespace warpshmem::proxy {

class Mailboxes final : public FrameLink {
 public:
  /// Of each, which starts out zeroed.
  static constexpr std::size_t kBytes = 16 * kFrameBytes;

  Mailboxes(std::byte* own, int my_pe, int pes, Listener& listener);

  void add_peer(int pe, const std::byte* mailbox) { peer(pe).mailbox = mailbox; }

  [[nodiscard]] int unacknowledged(int pe) override;
  [[nodiscard]] std::uint32_t next_sequence(int pe) override { return peer(pe).next_sequence; }
  [[nodiscard]] std::optional<FrameWriter> draft(int pe, std::size_t queued) override;
  void send(int pe, const FrameWriter& frame, FrameHeader::Kind kind, bool urgent,
            Mark filled) override;

  /// Once every peer has been added. Tells whether anything happened.
  bool work();

 private:
  static constexpr std::uint32_t kInFlight = 8;

  struct Place {
    std::uint32_t offset;  ///< in the sender's mailbox
    std::uint32_t bytes;
  };
  /// What a PE tells one peer. A mailbox has one for each, in place of its first frame.
  struct alignas(128) Channel {
    std::uint32_t posted;
    std::uint32_t landed;  ///< of that peer's frames
    Place frames[kInFlight];
  };

  struct Peer {
    const std::byte* mailbox = nullptr;
    std::uint32_t next_sequence = 0;
    std::uint32_t acknowledged = 0;
    std::uint32_t received = 0;
    std::deque<Mark> filling;
    std::deque<Mark> landing;
  };

  [[nodiscard]] Peer& peer(int pe) { return peers_[static_cast<std::size_t>(pe)]; }
  [[nodiscard]] Channel& channel_to(int pe) { return reinterpret_cast<Channel*>(own_)[pe]; }
  [[nodiscard]] const Channel& channel_from(int pe) {
    return reinterpret_cast<const Channel*>(peer(pe).mailbox)[my_pe_];
  }
  bool transmit(int pe);
  bool receive(int pe);

  std::byte* own_;
  int my_pe_;
  Listener& listener_;
  std::vector<Peer> peers_;
  std::vector<std::uint32_t> free_;  ///< the offsets of frames
};

}  // namespace warpshmem::proxy
