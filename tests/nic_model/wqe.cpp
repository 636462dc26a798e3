#include "wqe.h"

#include <endian.h>
#include <infiniband/mlx5dv.h>

#include <cstring>

#include "rules.h"

namespace warpshmem::nic_model {
namespace {

constexpr std::size_t kSegmentBytes = 16;
constexpr std::uint8_t kOpcodeDump = 0x23;
constexpr unsigned kFenceBits = 0xe0;
/// A masked atomic's modifier is this, plus log2 of its width, less 2.
constexpr unsigned kExtendedAtomic = 8;

class Decoder {
 public:
  Decoder(const std::byte* bytes, std::uint32_t qpn, bool is_dc, std::uint64_t index)
      : bytes_(bytes), qpn_(qpn), is_dc_(is_dc), index_(index) {}

  Wqe decode(std::uint64_t wqebbs_posted) {
    control(wqebbs_posted);
    const bool masked =
        wqe_.opcode == MLX5_OPCODE_ATOMIC_MASKED_CS || wqe_.opcode == MLX5_OPCODE_ATOMIC_MASKED_FA;
    if (masked ? (modifier_ & ~1U) != kExtendedAtomic : modifier_ != 0) {
      refuse("a wrong opcode modifier", modifier_);
    }
    operation_.masked = masked;
    switch (wqe_.opcode) {
      case MLX5_OPCODE_NOP:
        offset_ = size_;
        break;
      case kOpcodeDump:
        operation_.action = Action::dump;
        data();
        break;
      case MLX5_OPCODE_RDMA_WRITE:
        transfer(Action::write);
        break;
      case MLX5_OPCODE_RDMA_READ:
        transfer(Action::read);
        break;
      case MLX5_OPCODE_ATOMIC_CS:
      case MLX5_OPCODE_ATOMIC_MASKED_CS:
        atomic(Action::compare_swap);
        break;
      case MLX5_OPCODE_ATOMIC_FA:
      case MLX5_OPCODE_ATOMIC_MASKED_FA:
        atomic(Action::fetch_add);
        break;
      default:
        refuse("an unknown opcode", wqe_.opcode);
    }
    if (offset_ != size_) refuse("more segments than its opcode takes", size_ / kSegmentBytes);
    return wqe_;
  }

 private:
  [[noreturn]] void refuse(const char* fault, std::uint64_t value, const char* rule = "wqe") const {
    broken(rule, "QP %#x, WQE %lu (opcode %#x) has %s: %#lx", qpn_, index_, wqe_.opcode, fault,
           value);
  }

  template <class Part>
  Part take() {
    if (offset_ + sizeof(Part) > size_) refuse("too few segments", size_ / kSegmentBytes);
    Part part;
    std::memcpy(&part, bytes_ + offset_, sizeof part);
    offset_ += sizeof part;
    return part;
  }

  std::uint64_t operand(unsigned width) {
    return width == 4 ? be32toh(take<std::uint32_t>()) : be64toh(take<std::uint64_t>());
  }

  void control(std::uint64_t wqebbs_posted) {
    const auto segment = take<mlx5_wqe_ctrl_seg>();
    const std::uint32_t first = be32toh(segment.opmod_idx_opcode);
    const std::uint32_t second = be32toh(segment.qpn_ds);
    wqe_.opcode = first & 0xff;
    modifier_ = first >> 24;
    if (second >> 8 != qpn_) refuse("another QP's number", second >> 8);
    if ((first >> 8 & 0xffff) != index_ % 0x10000) refuse("a wrong index", first >> 8 & 0xffff);
    size_ = (second & 0xff) * kSegmentBytes;
    if (size_ == 0 || size_ >= kMostWqeBytes) refuse("a wrong segment count", second & 0xff);
    wqe_.wqebbs = (size_ + kWqebbBytes - 1) / kWqebbBytes;
    if (wqe_.wqebbs > wqebbs_posted) refuse("WQEBBs beyond the record", wqe_.wqebbs, "doorbell");
    const unsigned fence = segment.fm_ce_se & kFenceBits;
    if ((segment.fm_ce_se & ~(kFenceBits | MLX5_WQE_CTRL_CQ_UPDATE)) != 0 ||
        fence > MLX5_WQE_CTRL_FENCE) {
      refuse("unknown flags", segment.fm_ce_se);
    }
    const std::uint32_t reserved = segment.signature | segment.dci_stream_channel_id | segment.imm;
    if (reserved != 0) refuse("reserved bits in its control segment", reserved);
    wqe_.signalled = (segment.fm_ce_se & MLX5_WQE_CTRL_CQ_UPDATE) != 0;
    // The small fence waits for local operations only.
    wqe_.fenced = fence > MLX5_WQE_CTRL_INITIATOR_SMALL_FENCE;
  }

  void remote_address() {
    if (is_dc_) {
      wqe_.target = take<mlx5_wqe_datagram_seg>().av;
      const std::uint32_t number = be32toh(wqe_.target.dqp_dct);
      if (number >> 24 != MLX5_EXTENDED_UD_AV >> 24) refuse("no full address vector", number);
    }
    const auto segment = take<mlx5_wqe_raddr_seg>();
    if (segment.reserved != 0) refuse("reserved bits in its address segment", segment.reserved);
    operation_.address = be64toh(segment.raddr);
    operation_.rkey = be32toh(segment.rkey);
  }

  void data() {
    const auto segment = take<mlx5_wqe_data_seg>();
    const std::uint32_t bytes = be32toh(segment.byte_count);
    if ((bytes & MLX5_INLINE_SEG) != 0 && operation_.action == Action::write) {
      operation_.bytes = bytes & ~MLX5_INLINE_SEG;
      wqe_.is_inline = true;
      wqe_.inline_offset = offset_ - sizeof segment + sizeof(mlx5_wqe_inl_data_seg);
      const std::size_t end = wqe_.inline_offset + std::size_t{operation_.bytes};
      if (end > size_) refuse("more inline bytes than fit its segments", operation_.bytes);
      offset_ = (end + kSegmentBytes - 1) / kSegmentBytes * kSegmentBytes;
      return;
    }
    if (bytes == 0) refuse("a data length that means 2 GiB", bytes);
    if (bytes > 1U << kLogMostMessageBytes) refuse("a data length over 1 GiB", bytes);
    operation_.bytes = bytes;
    wqe_.lkey = be32toh(segment.lkey);
    wqe_.local_address = be64toh(segment.addr);
  }

  void transfer(Action action) {
    operation_.action = action;
    remote_address();
    if (offset_ != size_) data();
  }

  void atomic(Action action) {
    operation_.action = action;
    remote_address();
    const unsigned width = operation_.masked ? 4 << (modifier_ - kExtendedAtomic) : 8;
    if (!operation_.masked) {
      const auto segment = take<mlx5_wqe_atomic_seg>();
      operation_.operand = be64toh(segment.swap_add);
      operation_.expected = be64toh(segment.compare);
      operation_.operand_mask = operation_.expected_mask = action == Action::fetch_add ? 0 : ~0UL;
    } else if (action == Action::compare_swap) {
      operation_.operand = operand(width);
      operation_.expected = operand(width);
      operation_.operand_mask = operand(width);
      operation_.expected_mask = operand(width);
    } else {
      operation_.operand = operand(width);
      operation_.operand_mask = operand(width);
      const std::uint64_t padding = width == 4 ? operand(8) : 0;
      if (padding != 0) refuse("reserved bits in its atomic segment", padding);
    }
    data();
    if (operation_.bytes != width) refuse("a reply length unlike its width", operation_.bytes);
    if (operation_.address % width != 0)
      refuse("a misaligned target", operation_.address, "atomic");
  }

  const std::byte* bytes_;
  std::uint32_t qpn_;
  bool is_dc_;
  std::uint64_t index_;
  std::size_t offset_ = 0;
  std::size_t size_ = kSegmentBytes;
  unsigned modifier_ = 0;
  Wqe wqe_{};
  Operation& operation_ = wqe_.operation;
};

}  // namespace

Wqe decode_wqe(const std::byte* wqe, std::uint32_t qpn, bool is_dc, std::uint64_t index,
               std::uint64_t wqebbs_posted) {
  return Decoder(wqe, qpn, is_dc, index).decode(wqebbs_posted);
}

}  // namespace warpshmem::nic_model
