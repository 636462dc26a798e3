// One request to an mlx5 NIC, and its encoding as a work queue entry (WQE).
//
// A WQE starts on a 64-byte basic block (WQEBB), and is a list of big-endian 16-byte segments. On a
// dynamically connected (DC) pair, the target's address vector fills the first WQEBB behind the
// control segment, and all the other segments lie in a second one.
#pragma once

#include "../primitives/atomic.h"
#include "../primitives/device_io.h"

namespace warpshmem::ibgda {

constexpr unsigned kWqebbBytes = 64;
constexpr unsigned kAddressVectorBytes = 48;

/// Memory as the NIC names it. Regions are registered so that a heap's addresses are its offsets.
struct Region {
  uint64_t address = 0;
  uint32_t key = 0;  ///< big-endian
};

struct Wqe {
  enum class Verb : uint8_t { write, write_inline, read, atomic };

  Verb verb = Verb::write;
  Region remote;
  uint32_t bytes = 0;  ///< never 0, which the NIC takes for 2 GiB; at most 16 inline
  Vector words = {};   ///< an inline payload, or an atomic's operand and expected value
  Region local = {};   ///< the payload, or where an atomic's reply goes
  AtomicOp op = AtomicOp::read;
  /// An atomic is followed by a read of its word, into the first bounce slot, which nobody looks
  /// at.
  bool flushes = false;

  /// Whether an RC WQE runs into a second WQEBB. A completion names only a WQE's first WQEBB, so
  /// such a one is followed by a NOP, unless it flushes. DC WQEs all have the same length.
  [[nodiscard]] WARPSHMEM_INLINE bool is_long() const {
    return verb == Verb::atomic && bytes == 8 && replaces_bits() && op != AtomicOp::compare_swap;
  }
  [[nodiscard]] WARPSHMEM_INLINE unsigned wqebbs(unsigned address_wqebbs) const {
    return is_long() && address_wqebbs == 0 ? 3 : (flushes ? 2 : 1) << address_wqebbs;
  }

  /// Whether an atomic is a compare-and-swap to the NIC. The others are additions.
  [[nodiscard]] WARPSHMEM_INLINE bool replaces_bits() const {
    return op != AtomicOp::read && op != AtomicOp::add && op != AtomicOp::bit_xor;
  }
};

/// The value before an atomic, from the bytes that the NIC has written.
WARPSHMEM_INLINE uint64_t decode_reply(uint64_t bits, unsigned width, bool long_ones_are_big) {
  if (width == 4) return big_endian(static_cast<uint32_t>(bits));
  return long_ones_are_big ? big_endian(bits) : bits;
}

// What tells the NIC that the WQEBBs before `end` are written: the record, and then the doorbell,
// which is the start of a control segment.
WARPSHMEM_INLINE uint32_t record_for(uint32_t end) { return big_endian(end & 0xffff); }
WARPSHMEM_INLINE uint64_t doorbell_for(uint32_t pair_number, uint32_t end) {
  return big_endian((end & 0xffff) << 8) | uint64_t{big_endian(pair_number << 8)} << 32;
}
WARPSHMEM_INLINE uint32_t end_in(uint64_t doorbell) {
  return big_endian(static_cast<uint32_t>(doorbell)) >> 8;
}

/// Writes WQEs into the ring of one queue pair.
class WqeWriter {
 public:
  WARPSHMEM_INLINE WqeWriter(char* ring, uint32_t depth, uint32_t pair_number,
                             uint32_t address_wqebbs)
      : ring_(ring), depth_(depth), pair_number_(pair_number), address_wqebbs_(address_wqebbs) {}

  /// Fills `wqe.wqebbs()` WQEBBs from `index` on, but for their address vectors. With `reports`,
  /// the NIC tells when they are done.
  /// A caller that knows it to be no atomic says so, which spares the compiler their encodings.
  template <bool MayBeAtomic = true>
  WARPSHMEM_INLINE void write(uint32_t index, const Wqe& wqe, bool reports) const {
    Body body = {wqe.verb == Wqe::Verb::read ? kRead : kWrite, 3, data_segment(wqe), {}};
    if (wqe.verb == Wqe::Verb::write_inline) body = inline_body(wqe);
    unsigned last = 0;
    if constexpr (MayBeAtomic) {
      if (wqe.verb == Wqe::Verb::atomic) body = wqe.bytes == 4 ? atomic_32(wqe) : atomic_64(wqe);
      last = wqe.wqebbs(address_wqebbs_) - 1 - address_wqebbs_;
    }
    const uint32_t flags = reports ? kReport : 0;

    char* const first = wqebb(index);
    store_pair_relaxed(first, control(index, body.opcode, body.segments, last != 0 ? 0 : flags));
    char* const rest = first + gap();
    store_pair_relaxed(rest + 16, {big_endian(wqe.remote.address), wqe.remote.key});
    store_pair_relaxed(rest + 32, body.third);
    if (body.segments > 3) store_pair_relaxed(rest + 48, body.fourth);
    if (!MayBeAtomic) return;
    if (body.segments > 4) store_pair_relaxed(wqebb(index + 1) + gap(), data_segment(wqe));
    if (last == 0) return;
    char* const trailer = wqebb(index + last);
    store_pair_relaxed(
        trailer, control(index + last, wqe.flushes ? kRead : kNop, wqe.flushes ? 3 : 1, flags));
    if (!wqe.flushes) return;
    store_pair_relaxed(trailer + gap() + 16, {big_endian(wqe.remote.address), wqe.remote.key});
    store_pair_relaxed(trailer + gap() + 32, {data_segment(wqe).low, 0});
  }

  /// Completes the DC WQE at `index`, which is even, so that the WQE does not wrap.
  WARPSHMEM_INLINE void write_address(uint32_t index, const Vector* address_vector) const {
    char* const to = wqebb(index) + 16;
    WARPSHMEM_NO_UNROLL
    for (unsigned part = 0; part < kAddressVectorBytes / 16; ++part) {
      store_pair_relaxed(to + 16 * part, address_vector[part]);
    }
  }

  /// Whether the WQEs before WQEBB `end`, which are all written, are none or end with a read. A
  /// ring starts out as zeros.
  [[nodiscard]] WARPSHMEM_INLINE bool is_empty_or_ends_with_read(uint32_t end) const {
    const uint64_t found = load_relaxed(wqebb(end - 1), 8);
    return found == 0 || found == control(end - 1, kRead, 3, 0).low;
  }

 private:
  // An opcode, with its modifier in the top byte.
  static constexpr uint32_t kNop = 0x00;
  static constexpr uint32_t kWrite = 0x08;
  static constexpr uint32_t kRead = 0x10;
  static constexpr uint32_t kCompareSwap = 0x11;
  static constexpr uint32_t kFetchAdd = 0x12;
  static constexpr uint32_t kMaskedCompareSwap32 = 0x08000014;
  static constexpr uint32_t kMaskedCompareSwap64 = 0x09000014;
  static constexpr uint32_t kMaskedFetchAdd32 = 0x08000015;
  static constexpr uint32_t kMaskedFetchAdd64 = 0x09000015;

  static constexpr uint32_t kReport = 0x08;
  static constexpr uint32_t kInline = 0x80000000;
  static constexpr uint64_t kOnes = ~uint64_t{0};

  struct Body {
    uint32_t opcode;
    uint32_t segments;
    Vector third;
    Vector fourth;
  };

  static WARPSHMEM_INLINE uint64_t fields(uint64_t first, uint64_t second) {
    return big_endian(first << 32 | (second & 0xffffffff));
  }

  [[nodiscard]] WARPSHMEM_INLINE char* wqebb(uint32_t index) const {
    return ring_ + (index & (depth_ - 1)) * kWqebbBytes;
  }

  [[nodiscard]] WARPSHMEM_INLINE Vector control(uint32_t index, uint32_t opcode, uint32_t segments,
                                                uint32_t flags) const {
    return {fields(opcode | (index & 0xffff) << 8, pair_number_ << 8 | (segments + gap() / 16)),
            flags << 24};
  }

  /// The bytes between a control segment and the segment that follows it on an RC pair.
  [[nodiscard]] WARPSHMEM_INLINE uint32_t gap() const {
    return address_wqebbs_ * kAddressVectorBytes;
  }

  static WARPSHMEM_INLINE Vector data_segment(const Wqe& wqe) {
    return {big_endian(wqe.bytes) | uint64_t{wqe.local.key} << 32, big_endian(wqe.local.address)};
  }

  static WARPSHMEM_INLINE Body inline_body(const Wqe& wqe) {
    const Vector payload = wqe.words;
    return {kWrite,
            wqe.bytes > 12 ? 4U : 3U,
            {big_endian(kInline | wqe.bytes) | payload.low << 32,
             payload.low >> 32 | payload.high << 32},
            {payload.high >> 32, 0}};
  }

  /// The bits that a masked compare-and-swap takes from the operand.
  static WARPSHMEM_INLINE uint64_t replaced_bits(const Wqe& wqe) {
    if (wqe.op == AtomicOp::bit_or) return wqe.words.low;
    return wqe.op == AtomicOp::bit_and ? ~wqe.words.low : kOnes;
  }
  static WARPSHMEM_INLINE uint64_t operand(const Wqe& wqe) {
    return wqe.op == AtomicOp::read ? 0 : wqe.words.low;
  }

  // A masked addition whose carries all stop at once is an exclusive or.
  static WARPSHMEM_INLINE Body atomic_32(const Wqe& wqe) {
    if (!wqe.replaces_bits()) {
      const uint64_t stops = wqe.op == AtomicOp::bit_xor ? kOnes : 0;
      return {kMaskedFetchAdd32, 4, {fields(operand(wqe), stops), 0}, data_segment(wqe)};
    }
    const uint64_t compared = wqe.op == AtomicOp::compare_swap ? kOnes : 0;
    return {
        kMaskedCompareSwap32,
        4,
        {fields(wqe.words.low, wqe.words.high & compared), fields(replaced_bits(wqe), compared)},
        data_segment(wqe)};
  }

  static WARPSHMEM_INLINE Body atomic_64(const Wqe& wqe) {
    const uint64_t value = big_endian(operand(wqe));
    if (wqe.is_long()) {
      return {kMaskedCompareSwap64, 5, {value, 0}, {big_endian(replaced_bits(wqe)), 0}};
    }
    if (wqe.op == AtomicOp::compare_swap) {
      return {kCompareSwap, 4, {value, big_endian(wqe.words.high)}, data_segment(wqe)};
    }
    const bool is_xor = wqe.op == AtomicOp::bit_xor;
    return {
        is_xor ? kMaskedFetchAdd64 : kFetchAdd, 4, {value, is_xor ? kOnes : 0}, data_segment(wqe)};
  }

  char* ring_;
  uint32_t depth_;
  uint32_t pair_number_;
  uint32_t address_wqebbs_;
};

}  // namespace warpshmem::ibgda
