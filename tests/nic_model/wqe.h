// The decoder of work requests, written from the segment types of rdma-core's mlx5dv.h.
#pragma once

#include <infiniband/mlx5dv.h>

#include <cstddef>
#include <cstdint>

namespace warpshmem::nic_model {

inline constexpr std::size_t kWqebbBytes = 64;
inline constexpr std::size_t kMostWqeBytes = 1024;
inline constexpr unsigned kLogMostMessageBytes = 30;

enum class Action : std::uint8_t { nop, dump, write, read, compare_swap, fetch_add };

/// What the responder learns of a WQE. A standard atomic is a masked one with plain masks.
struct Operation {
  Action action;
  bool masked;
  std::uint32_t bytes;
  std::uint32_t rkey;
  std::uint64_t address;
  std::uint64_t operand;
  std::uint64_t operand_mask;  ///< the bits to swap, or those that pass on no carry
  std::uint64_t expected;
  std::uint64_t expected_mask;

  [[nodiscard]] bool is_atomic() const { return action >= Action::compare_swap; }
  [[nodiscard]] bool fetches() const { return action >= Action::read; }
};

struct Wqe {
  Operation operation;
  std::uint8_t opcode;
  std::uint8_t wqebbs;
  bool signalled;
  bool fenced;
  bool is_inline;
  std::uint32_t lkey;
  std::uint64_t local_address;
  std::uint8_t inline_offset;  ///< of the payload in the WQE
  mlx5_wqe_av target;          ///< on a DC initiator
};

/// Decodes the WQE at `index` of a QP, of which `wqebbs_posted` are within the doorbell record.
/// Ends the process if it is malformed.
Wqe decode_wqe(const std::byte* wqe, std::uint32_t qpn, bool is_dc, std::uint64_t index,
               std::uint64_t wqebbs_posted);

}  // namespace warpshmem::nic_model
