// The messages between proxies. A frame is a header and a run of records, each padded to 8 bytes.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "runtime/base/token.h"
#include "runtime/base/wire.h"
#include "warpshmem/primitives/atomic.h"

namespace warpshmem::proxy {

/// The most that a frame takes.
constexpr std::size_t kFrameBytes = std::size_t{512} << 10;

struct FrameHeader {
  enum class Kind : std::uint8_t { acknowledgement, requests, replies };

  Token token;  ///< the receiver's own, which only the job knows
  std::uint32_t sender = 0;
  std::uint32_t sequence = 0;  ///< counts the sender's frames to us; acknowledgements have none
  std::uint32_t landed = 0;    ///< our frames before this one have taken effect at the sender
  Kind kind = Kind::acknowledgement;
  std::uint8_t urgent = 0;  ///< someone probably waits for the acknowledgement
  std::uint8_t wakes_workers = 0;
  std::uint8_t unused = 0;
};
static_assert(sizeof(FrameHeader) == 32);

struct RecordHeader {
  enum class Kind : std::uint8_t {
    write,   ///< the payload goes to `offset`
    words,   ///< the same, with each aligned word written whole and once
    read,    ///< the payload is a 64-bit length; that much from `offset` comes back in replies
    atomic,  ///< the payload is the operand and the expected value, 64 bits each
    fetch,   ///< the same, and the value before comes back in a reply
    flush,   ///< no payload; the sender's finished direct writes become visible to all readers
    reply,   ///< the next bytes of the oldest requests that await any
  };

  std::uint64_t offset = 0;
  std::uint32_t bytes = 0;  ///< of the payload
  Kind kind = Kind::write;
  std::uint8_t after_fence = 0;
  AtomicOp op = AtomicOp::read;
  std::uint8_t width = 0;
};
static_assert(sizeof(RecordHeader) == 16);

struct Record : RecordHeader {
  const std::byte* payload = nullptr;

  [[nodiscard]] std::uint64_t word(std::size_t index) const;
  /// What an `atomic` or a `fetch` does, with no address.
  [[nodiscard]] Atomic as_atomic() const { return {nullptr, word(0), word(1), op, width, true}; }
  /// How much of the heap it touches.
  [[nodiscard]] std::uint64_t extent() const;
};

/// The room that a record takes.
[[nodiscard]] constexpr std::size_t record_bytes(std::size_t payload) {
  return sizeof(RecordHeader) + (payload + 7) / 8 * 8;
}

/// Appends records behind the place of a frame's header.
class FrameWriter {
 public:
  explicit FrameWriter(std::span<std::byte> buffer) : buffer_(buffer) {}

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::size_t room() const { return buffer_.size() - size_; }
  /// The largest payload that one more record can have.
  [[nodiscard]] std::size_t payload_room() const;

  /// Gives the place for the payload. The record must fit.
  std::byte* append(const RecordHeader& header);

 private:
  std::span<std::byte> buffer_;
  std::size_t size_ = sizeof(FrameHeader);
};

/// The header, if the frame comes from one of the job's `pes` PEs. Anything else gives nothing.
[[nodiscard]] std::optional<FrameHeader> authenticate(ByteView frame, const Token& token, int pes);

/// Takes an authenticated frame apart, and throws at a record that is not well formed. Whether an
/// offset lies in the heap is for the caller to check.
class FrameReader {
 public:
  explicit FrameReader(ByteView frame);

  [[nodiscard]] FrameHeader::Kind kind() const { return kind_; }
  [[nodiscard]] std::optional<Record> next();

 private:
  FrameHeader::Kind kind_;
  ByteView rest_;
};

}  // namespace warpshmem::proxy
