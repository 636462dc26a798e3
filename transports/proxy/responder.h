// The target's side: carries out the records of a peer's frame on our heap, and sends the replies.
#pragma once

#include "transports/proxy/heap_map.h"
#include "transports/proxy/messenger.h"

namespace warpshmem::proxy {

class Responder {
 public:
  /// `most_replies` bounds what one peer may have waiting.
  Responder(const HeapMap& heap, Mover& mover, GpuAccess* gpu, int pes, std::size_t most_replies);

  /// Has every fence wait for what a NIC has written straight into GPU memory.
  void expect_nic_writes() { flushes_ = gpu_ != nullptr && !heap_.at(0).on_host; }

  /// Throws at a record that reaches outside the heap. The frame has taken effect once the mover's
  /// next mark is reached.
  void execute(int pe, FrameReader& frame);

  /// Tells whether any reply left.
  bool reply(Messenger& messenger);

 private:
  struct Reply {
    std::optional<std::uint64_t> offset;  ///< of the bytes that are left; none to send `value`
    std::uint64_t bytes;
    std::uint64_t value;
  };
  using Replies = std::deque<Reply>;

  /// A word of GPU memory that atomics are working on. It is copied out once and back once for a
  /// run of them, which is atomic because all atomics, sets and signals on this heap come here.
  struct CachedWord {
    std::uint64_t offset;
    unsigned width;
    std::uint64_t bits;
    bool changed;
  };

  void execute(int pe, const Record& record);
  void order();
  void flush();
  void owe(int pe, const Reply& reply);
  std::uint64_t apply(const Record& record);
  void cache_word(std::uint64_t offset, unsigned width);
  void write_back();
  void fill(FrameWriter& frame, Replies& replies);

  const HeapMap& heap_;
  Mover& mover_;
  GpuAccess* gpu_;
  bool flushes_ = false;
  std::size_t most_replies_;
  HostPages scratch_;
  std::optional<CachedWord> cached_;
  PeerTable<Replies> replies_;
};

}  // namespace warpshmem::proxy
