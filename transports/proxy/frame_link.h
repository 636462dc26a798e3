// What carries frames between proxies. It hands each over once and in its sender's order, and tells
// the sender when it has taken effect.
#pragma once

#include "transports/proxy/frame.h"
#include "transports/proxy/mover.h"

namespace warpshmem::proxy {

/// Sequence numbers wrap, so they are compared by their difference.
[[nodiscard]] constexpr std::int32_t frames_between(std::uint32_t earlier, std::uint32_t later) {
  return static_cast<std::int32_t>(later - earlier);
}

class FrameLink {
 public:
  class Listener {
   public:
    virtual ~Listener() = default;
    /// Sets `done`, now or later. Both it and the frame stay valid until it is reached, and the
    /// frame has taken effect by then.
    virtual void on_frame(int pe, ByteView frame, Mark& done) = 0;
    /// Our frames to `pe` before `sequence` have taken effect.
    virtual void on_landed(int pe, std::uint32_t sequence) = 0;
  };

  virtual ~FrameLink() = default;

  [[nodiscard]] virtual int unacknowledged(int pe) = 0;
  /// The number that the next frame to `pe` gets.
  [[nodiscard]] virtual std::uint32_t next_sequence(int pe) = 0;

  /// Room for one frame to `pe`, unless too many are unacknowledged or our buffers are used up.
  /// With `queued` bytes to send, the room may be one worker's share of them. Nothing is taken
  /// until send(), which must come before any other call.
  [[nodiscard]] virtual std::optional<FrameWriter> draft(int pe, std::size_t queued) = 0;
  /// The frame leaves once `filled` is reached.
  virtual void send(int pe, const FrameWriter& frame, FrameHeader::Kind kind, bool urgent,
                    Mark filled) = 0;

  // These two serve RMA.

  /// Sends an empty frame, which keeps the peer's threads from going to sleep.
  virtual void nudge(int /*pe*/) {}
  /// Nudges `pe` if its worker on that rail may be asleep.
  virtual void announce_use(std::size_t /*rail*/, int /*pe*/) {}
};

}  // namespace warpshmem::proxy
