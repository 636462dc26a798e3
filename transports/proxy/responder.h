// The target's side: carries out the records of a peer's frames on our heap, and sends the replies.
//
// An atomic on GPU memory takes a round trip. Meanwhile the same sender's later writes go on,
// unless they follow a fence or touch such a word, and its reads wait. Other senders' writes and
// reads go on.
#pragma once

#include "transports/proxy/gpu_atomics.h"
#include "transports/proxy/heap_map.h"
#include "transports/proxy/messenger.h"

namespace warpshmem::proxy {

/// Runs `action`, and names `pe` in what it throws.
template <class Action>
void serving(int pe, Action action) {
  try {
    action();
  } catch (const Error& error) {
    throw Error(error.status(), "serving PE ", pe, ": ", error.what());
  }
}

class Responder {
 public:
  /// `most_replies` bounds what one peer may have waiting.
  Responder(const HeapMap& heap, Mover& mover, GpuAccess* gpu, int pes, std::size_t most_replies);

  /// Has every fence wait for what a NIC has written straight into GPU memory.
  void expect_nic_writes() { flushes_ = gpu_ != nullptr && !heap_.at(0).on_host; }

  /// As Messenger::Listener::on_frame(). This and work() throw at a record that reaches outside the
  /// heap.
  void take(int pe, const FrameReader& frame, Mark& done);

  /// Goes on with the frames that wait for atomics. Tells whether anything happened.
  bool work();

  /// Tells whether any reply left.
  bool reply(FrameLink& messenger);

 private:
  struct Reply {
    std::optional<std::uint64_t> offset;  ///< of the bytes that are left; none to send `value`
    std::uint64_t bytes;
    std::uint64_t value;
  };
  struct Replies {
    std::deque<Reply> list;
    std::uint64_t bytes = 0;
  };

  /// One whose records have not all begun.
  struct OpenFrame {
    FrameReader reader;
    std::optional<Record> next;
    Mark* done;
  };
  /// One that ends with the sender's first `atomics`.
  struct BegunFrame {
    std::uint64_t atomics;
    Mark* done;
  };
  struct Sender {
    std::deque<OpenFrame> open;
    std::deque<BegunFrame> begun;
    std::uint64_t atomics_begun = 0;
    std::uint64_t atomics_done = 0;
    bool was_atomic = false;  ///< its last record
  };

  bool advance(int pe, Sender& sender);
  bool begin_records(int pe, Sender& sender, OpenFrame& frame);
  [[nodiscard]] bool must_follow_atomics(const Record& record) const;
  void begin(int pe, Sender& sender, const Record& record);
  void on_atomic(int pe, const Record& record, std::uint64_t before);
  void order();
  void flush();
  void owe(int pe, const Reply& reply);
  void fill(FrameWriter& frame, Replies& replies);

  const HeapMap& heap_;
  Mover& mover_;
  GpuAccess* gpu_;
  bool flushes_ = false;
  std::size_t most_replies_;
  HostPages flushed_word_;
  GpuAtomics gpu_atomics_;
  PeerTable<Sender> senders_;
  PeerTable<Replies> replies_;
};

}  // namespace warpshmem::proxy
