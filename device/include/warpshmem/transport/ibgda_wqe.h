// One request to an mlx5 NIC, and its encoding as a work queue entry (WQE).
//
// A WQE starts on a block of 64 bytes and is a list of 16-byte segments with big-endian fields.
#pragma once

#include "../primitives/atomic.h"
#include "../primitives/device_io.h"

namespace warpshmem::ibgda {

constexpr unsigned kBlockBytes = 64;
/// The most blocks that one Work takes.
constexpr unsigned kMostBlocks = 3;

/// Memory as the NIC names it. Regions are registered so that a heap's addresses are its offsets.
struct Region {
  uint64_t address = 0;
  uint32_t key = 0;  ///< big-endian
};

struct Work {
  enum class Verb : uint8_t { write, write_inline, read, atomic };

  Verb verb = Verb::write;
  Region remote;
  uint32_t bytes = 0;  ///< never 0, which the NIC takes for 2 GiB; at most 16 inline
  Vector words = {};   ///< an inline payload, or an atomic's operand and expected value
  Region local = {};   ///< the payload, or where an atomic's reply goes
  AtomicOp op = AtomicOp::read;

  /// Whether the WQE runs into a second block. A completion names only a WQE's first block, so such
  /// a one is followed by a NOP.
  [[nodiscard]] WARPSHMEM_INLINE bool is_long() const {
    return verb == Verb::atomic && bytes == 8 && replaces_bits() && op != AtomicOp::compare_swap;
  }
  [[nodiscard]] WARPSHMEM_INLINE unsigned blocks() const { return is_long() ? kMostBlocks : 1; }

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

// What tells the NIC that the blocks before `end` are written: the record, and then the doorbell,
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
  WARPSHMEM_INLINE WqeWriter(char* ring, uint32_t depth, uint32_t pair_number)
      : ring_(ring), depth_(depth), pair_number_(pair_number) {}

  /// Fills `work.blocks()` blocks from `index` on. With `reports`, the NIC tells when they are
  /// done.
  /// A caller that knows it to be no atomic says so, which spares the compiler their encodings.
  template <bool MayBeAtomic = true>
  WARPSHMEM_INLINE void write(uint32_t index, const Work& work, bool reports) const {
    Body body = {work.verb == Work::Verb::read ? kRead : kWrite, 3, data_segment(work), {}};
    if (work.verb == Work::Verb::write_inline) body = inline_body(work);
    bool is_long = false;
    if constexpr (MayBeAtomic) {
      if (work.verb == Work::Verb::atomic)
        body = work.bytes == 4 ? atomic_32(work) : atomic_64(work);
      is_long = work.is_long();
    }
    const uint32_t flags = reports ? kReport : 0;

    char* const first = block(index);
    store_pair_relaxed(first, control(index, body.opcode, body.segments, is_long ? 0 : flags));
    store_pair_relaxed(first + 16, {big_endian(work.remote.address), work.remote.key});
    store_pair_relaxed(first + 32, body.third);
    if (body.segments > 3) store_pair_relaxed(first + 48, body.fourth);
    if (!is_long) return;
    store_pair_relaxed(block(index + 1), data_segment(work));
    store_pair_relaxed(block(index + 2), control(index + 2, kNop, 1, flags));
  }

  /// Whether the WQEs before block `end`, which are all written, are none or end with a read. A
  /// ring starts out as zeros.
  [[nodiscard]] WARPSHMEM_INLINE bool is_empty_or_ends_with_read(uint32_t end) const {
    const uint64_t found = load_relaxed(block(end - 1), 8);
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

  [[nodiscard]] WARPSHMEM_INLINE char* block(uint32_t index) const {
    return ring_ + (index & (depth_ - 1)) * kBlockBytes;
  }

  [[nodiscard]] WARPSHMEM_INLINE Vector control(uint32_t index, uint32_t opcode, uint32_t segments,
                                                uint32_t flags) const {
    return {fields(opcode | (index & 0xffff) << 8, pair_number_ << 8 | segments), flags << 24};
  }

  static WARPSHMEM_INLINE Vector data_segment(const Work& work) {
    return {big_endian(work.bytes) | uint64_t{work.local.key} << 32,
            big_endian(work.local.address)};
  }

  static WARPSHMEM_INLINE Body inline_body(const Work& work) {
    const Vector payload = work.words;
    return {kWrite,
            work.bytes > 12 ? 4U : 3U,
            {big_endian(kInline | work.bytes) | payload.low << 32,
             payload.low >> 32 | payload.high << 32},
            {payload.high >> 32, 0}};
  }

  /// The bits that a masked compare-and-swap takes from the operand.
  static WARPSHMEM_INLINE uint64_t replaced_bits(const Work& work) {
    if (work.op == AtomicOp::bit_or) return work.words.low;
    return work.op == AtomicOp::bit_and ? ~work.words.low : kOnes;
  }
  static WARPSHMEM_INLINE uint64_t operand(const Work& work) {
    return work.op == AtomicOp::read ? 0 : work.words.low;
  }

  // A masked addition whose carries all stop at once is an exclusive or.
  static WARPSHMEM_INLINE Body atomic_32(const Work& work) {
    if (!work.replaces_bits()) {
      const uint64_t stops = work.op == AtomicOp::bit_xor ? kOnes : 0;
      return {kMaskedFetchAdd32, 4, {fields(operand(work), stops), 0}, data_segment(work)};
    }
    const uint64_t compared = work.op == AtomicOp::compare_swap ? kOnes : 0;
    return {
        kMaskedCompareSwap32,
        4,
        {fields(work.words.low, work.words.high & compared), fields(replaced_bits(work), compared)},
        data_segment(work)};
  }

  static WARPSHMEM_INLINE Body atomic_64(const Work& work) {
    const uint64_t value = big_endian(operand(work));
    if (work.is_long()) {
      return {kMaskedCompareSwap64, 5, {value, 0}, {big_endian(replaced_bits(work)), 0}};
    }
    if (work.op == AtomicOp::compare_swap) {
      return {kCompareSwap, 4, {value, big_endian(work.words.high)}, data_segment(work)};
    }
    const bool is_xor = work.op == AtomicOp::bit_xor;
    return {
        is_xor ? kMaskedFetchAdd64 : kFetchAdd, 4, {value, is_xor ? kOnes : 0}, data_segment(work)};
  }

  char* ring_;
  uint32_t depth_;
  uint32_t pair_number_;
};

}  // namespace warpshmem::ibgda
