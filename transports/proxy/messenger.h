// Frames between the proxies of a job, over libfabric, which may deliver them in any order.
#pragma once

#include <chrono>
#include <deque>
#include <map>

#include "transports/host_pages.h"
#include "transports/proxy/frame_link.h"
#include "transports/proxy/peer_table.h"
#include "transports/proxy/rails.h"

namespace warpshmem::proxy {

using Clock = std::chrono::steady_clock;

class Messenger final : public FrameLink {
 public:
  Messenger(Rails& rails, GpuAccess* gpu, int my_pe, int pes, Listener& listener);

  /// A peer must put this into every frame for us.
  [[nodiscard]] const Token& token() const { return token_; }
  void add_peer(int pe, const Token& token) { tokens_[static_cast<std::size_t>(pe)] = token; }

  [[nodiscard]] int unacknowledged(int pe) override;
  [[nodiscard]] std::uint32_t next_sequence(int pe) override { return peers_[pe].next_sequence; }
  [[nodiscard]] std::optional<FrameWriter> draft(int pe, std::size_t queued) override;
  void send(int pe, const FrameWriter& frame, FrameHeader::Kind kind, bool urgent,
            Mark filled) override;
  void nudge(int pe) override;
  void announce_use(std::size_t rail, int pe) override;

  /// Both tell whether anything happened.
  bool receive();
  bool transmit();

 private:
  static constexpr std::uint32_t kFirstSequence = std::uint32_t{0} - 5;  // so every job wraps

  struct Inbox;

  struct Buffer : Operation {
    std::span<std::byte> memory;
    std::vector<Buffer*>* home = nullptr;  ///< where it goes when it is free
    Inbox* inbox = nullptr;                ///< if it is for receiving
    std::size_t used = 0;
    int pe = 0;
    FrameHeader header;
    Mark mark;
  };

  /// The receive buffers of one rail.
  struct Inbox {
    std::vector<Buffer*> to_post;
    std::size_t may_hold = 0;  ///< early frames; the missing ones need the rest to arrive in
  };

  /// A frame that came before its turn: in its buffer, or copied out to free that.
  struct Early {
    Buffer* buffer;
    Bytes copy;
  };

  struct Peer {
    std::uint32_t next_sequence = kFirstSequence;
    std::uint32_t acknowledged = kFirstSequence;
    std::deque<Buffer*> unsent;
    std::size_t long_frames = 0;
    Clock::time_point last_nudge;
    bool is_nudge_due = false;

    std::uint32_t expected = kFirstSequence;
    std::uint32_t landed = kFirstSequence;
    std::uint32_t reported = kFirstSequence;
    std::optional<Clock::time_point> report_due;
    std::map<std::uint32_t, Early> early;
  };

  void make_buffers(std::byte*& next, std::size_t count, std::size_t bytes,
                    std::vector<Buffer*>& home, Inbox* inbox = nullptr);
  void post_receives(std::size_t rail);
  void on_completion(Buffer& buffer, std::size_t bytes, int error);
  void accept(Buffer& buffer);
  void hand_over(Buffer& buffer);
  void hand_over_early(Peer& peer);
  void note_landed(int pe, std::uint32_t sequence);
  void finish(Buffer& buffer);
  bool put_on_wire(Buffer& buffer);
  bool report(int pe, Peer& peer);

  Rails& rails_;
  Listener& listener_;
  int my_pe_;
  Token token_ = Token::random();
  std::vector<Token> tokens_;
  std::size_t frame_bytes_;
  HostPages pages_;
  std::vector<Region> regions_;
  std::deque<Buffer> buffers_;
  std::vector<Buffer*> free_for_frames_;
  std::vector<Buffer*> free_for_reports_;
  std::vector<Inbox> inboxes_;
  std::vector<Buffer*> arrived_;
  std::deque<Buffer*> landing_;
  PeerTable<Peer> peers_;
};

}  // namespace warpshmem::proxy
