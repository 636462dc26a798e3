// What a thread asks of its PE's proxy, and the form in which that crosses from the GPU.
#pragma once

#include "../primitives/atomic.h"

namespace warpshmem::proxy {

/// The most that a request carries in its slot, to the proxy or back.
constexpr unsigned kPayloadBytes = 256;

/// A request has room for 64 channels, so handles share them. 0 stands for calls that name none.
constexpr unsigned kChannelNumbers = 128;
WARPSHMEM_INLINE uint8_t channel_number(int handle) {
  constexpr int kHalf = kChannelNumbers / 2;
  return handle == NVSHMEMX_QP_ANY ? 0 : static_cast<uint8_t>(kHalf | (handle & (kHalf - 1)));
}

struct Request {
  enum class Kind : uint8_t {
    write,   ///< `bytes` for the peer: in `words` if they fit, else in the slot's payload
    read,    ///< `bytes` from the peer, into the slot's payload
    put,     ///< `words.high` bytes from the local address `words.low`
    get,     ///< the same, to that address
    atomic,  ///< `bytes` wide, with the operand and the expected value in `words`
    fence,   ///< later requests of this ring land after earlier ones
  };

  Kind kind = Kind::fence;
  int pe = 0;
  uint64_t offset = 0;  ///< in the peer's heap
  unsigned bytes = 0;
  Vector words = {};
  bool awaited = false;  ///< the poster waits for an answer; an atomic then fetches
  AtomicOp op = AtomicOp::read;
  bool local_on_host = false;  ///< the CPU can copy the local buffer, and a GPU may not
  bool is_batched = false;     ///< it may wait a little for more requests to its peer
  uint8_t channel = 0;         ///< of a put or an atomic, as channel_number() gives it

  /// Whether the poster takes something out of the slot before it can be used again.
  [[nodiscard]] WARPSHMEM_INLINE bool fetches() const {
    return awaited && (kind == Kind::read || kind == Kind::atomic);
  }
};

/// A request as two 16-byte stores. Only 8 bytes are sure to arrive whole, so the lowest bit of
/// every word tells which lap of the ring wrote it. No fence is needed, and no slot is cleared.
struct PackedRequest {
  Vector halves[2];

  static WARPSHMEM_INLINE PackedRequest pack(const Request& request, uint64_t lap) {
    const uint64_t command =
        static_cast<uint64_t>(request.kind) | static_cast<uint64_t>(request.op) << 4 |
        uint64_t{request.awaited} << 8 | uint64_t{request.local_on_host} << 9 |
        request.words.low >> 63 << 10 | request.words.high >> 63 << 11 |
        uint64_t{request.is_batched} << 12 | uint64_t{request.bytes} << 16 |
        uint64_t{request.channel} << 25 | static_cast<uint64_t>(request.pe) << 32;
    return {{{command << 1 | lap, request.offset << 1 | lap},
             {request.words.low << 1 | lap, request.words.high << 1 | lap}}};
  }

  [[nodiscard]] WARPSHMEM_INLINE bool is_of(uint64_t lap) const {
    return (((halves[0].low ^ lap) | (halves[0].high ^ lap) | (halves[1].low ^ lap) |
             (halves[1].high ^ lap)) &
            1) == 0;
  }

  [[nodiscard]] WARPSHMEM_INLINE Request unpack() const {
    const uint64_t command = halves[0].low >> 1;
    return {static_cast<Request::Kind>(command & 15),
            static_cast<int>(command >> 32),
            halves[0].high >> 1,
            static_cast<unsigned>(command >> 16 & 511),
            {halves[1].low >> 1 | command >> 10 << 63, halves[1].high >> 1 | command >> 11 << 63},
            (command >> 8 & 1) != 0,
            static_cast<AtomicOp>(command >> 4 & 15),
            (command >> 9 & 1) != 0,
            (command >> 12 & 1) != 0,
            static_cast<uint8_t>(command >> 25 & (kChannelNumbers - 1))};
  }
};
static_assert(sizeof(PackedRequest) == 32);

}  // namespace warpshmem::proxy
