// The origin's side: turns the requests of our rings into frames and direct transfers, and
// completes them as acknowledgements and replies come back.
//
// Frames to one peer take effect in order, so a fence between them is a flag on a record. Direct
// transfers have no order, so at a fence each path waits for the other's completions. An atomic
// waits only for the earlier direct writes and atomics of its channel. It is set aside meanwhile,
// so that all later requests up to the next fence go on. A request that names no channel counts as
// one of every channel.
//
// A NIC's write can complete before the target's CPU or GPU can see it, whatever was asked of the
// provider. So a flush record follows, and the put is complete when that is acknowledged. A flag
// may then take any route.
#pragma once

#include <list>

#include "runtime/base/deadline.h"
#include "transports/proxy/direct_path.h"
#include "transports/proxy/messenger.h"
#include "transports/proxy/rings.h"
#include "transports/proxy/write_set.h"

namespace warpshmem::proxy {

class Requester {
 public:
  /// What has left: the bytes of puts and gets by path, and the number of atomics.
  struct Traffic {
    std::uint64_t direct = 0;
    std::uint64_t staged = 0;
    std::uint64_t atomics = 0;
  };
  struct Parts {
    const HeapMap& heap;
    const BufferMap& buffers;
    FrameLink& messenger;
    DirectPath* direct;  ///< null if there is no RMA
    Mover& outbound;
    Mover& inbound;
    GpuAccess* gpu;
    bool nic_writes;  ///< whether direct writes need a flush
  };

  Requester(Parts parts, int pes) : parts_(parts), peers_(pes) {}

  /// Takes over the request's first hold. Throws if it reaches outside the heap.
  void take(const Request& request, Claim claim);

  /// Sends what can go now, and completes what has been copied. Tells whether there was any.
  bool work();

  void on_replies(int pe, FrameReader& frame);
  void on_landed(int pe, std::uint32_t sequence);

  /// Counts `elapsed` against each peer that owes us an answer, and gives those that have been
  /// silent for `limit`. Providers do not report a dead link.
  [[nodiscard]] std::vector<int> watch_peers(Seconds elapsed, Seconds limit);

  [[nodiscard]] Traffic traffic() const { return traffic_; }

 private:
  /// A request, cut down to what is left of it.
  struct Task {
    Request request;
    Claim claim;
    std::uint64_t fences;  ///< how many had been posted before it
    std::uint64_t number;  ///< in the order of taking
    bool has_left = false;
  };
  struct DirectWrite {
    std::uint64_t task;  ///< its number
    std::uint8_t channel;
  };
  struct Sent {
    std::uint32_t sequence;
    Claim claim;
  };
  struct Awaited {
    Location to;
    std::uint64_t bytes;
    Claim claim;
  };
  struct Copying {
    Mark mark;
    Claim claim;
  };

  struct Peer {
    std::deque<Task> backlog;
    std::list<Task> waiting_atomics;
    bool may_have_ready_atomics = false;
    std::uint64_t bytes_to_send = 0;  ///< or to ask for, by both of those lists
    std::deque<Sent> unacknowledged;
    std::deque<Awaited> awaited;
    std::vector<Claim> unflushed;
    std::optional<std::uint32_t> lone_flush;  ///< the sequence number of one that is on its way
    std::uint64_t fences = 0;
    bool next_is_fenced = false;
    std::size_t before_fence = 0;  ///< how many of `unacknowledged` precede the last fence
    unsigned held_steps = 0;       ///< since the last request, while the backlog is a batch
    std::vector<DirectWrite> direct_writes;
    unsigned direct_reads = 0;
    Seconds silence{};
    Seconds since_nudge{};

    [[nodiscard]] bool has_transfers() const { return !direct_writes.empty() || direct_reads != 0; }
  };

  [[nodiscard]] Location local_side(const Request& request) const;
  [[nodiscard]] std::optional<DirectPath::Piece> direct_piece(const Request& request) const;
  [[nodiscard]] bool pass_fence(Peer& peer, FrameWriter* frame);
  [[nodiscard]] bool clear_to_start(Peer& peer, FrameWriter* frame);
  [[nodiscard]] bool is_worth_a_frame(int pe, const Peer& peer) const;
  [[nodiscard]] bool holds_batch(Peer& peer) const;
  bool advance_backlog(int pe, Peer& peer);
  bool send_ready_atomics(int pe, Peer& peer);
  bool start_direct(Peer& peer, const DirectPath::Piece& piece);
  bool append_flush(int pe, Peer& peer, FrameWriter& frame);
  bool send_flush(int pe, Peer& peer);
  bool send_frame(int pe, Peer& peer);
  bool add_to_frame(Peer& peer, Task& task, FrameWriter& frame);
  void append_writes(Peer& peer, FrameWriter& frame);
  static void consume(Peer& peer, Task& task, std::size_t bytes);
  void complete_after(Mover& mover, std::deque<Copying>& list);

  Parts parts_;
  PeerTable<Peer> peers_;
  std::uint64_t fences_ = 0;
  std::uint64_t tasks_ = 0;
  WriteSet writes_;
  std::vector<Claim> unmarked_;  ///< wait for the copies just made
  std::deque<Copying> reading_sources_;
  std::deque<Copying> writing_results_;
  Traffic traffic_;
};

}  // namespace warpshmem::proxy
