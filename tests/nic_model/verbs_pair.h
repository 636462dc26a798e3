// Two connected RC QPs of plain verbs, or a DC initiator and a DC target: the reference for what
// libmlx5 writes and reads.
#pragma once

#include <infiniband/mlx5dv.h>
#include <infiniband/verbs.h>

#include <cstdint>
#include <optional>
#include <vector>

namespace warpshmem::testing {

/// A request on one data segment, or none if `bytes` is 0.
struct VerbsRequest {
  ibv_wr_opcode opcode = IBV_WR_RDMA_WRITE;
  unsigned flags = IBV_SEND_SIGNALED;
  const void* local = nullptr;
  const void* remote = nullptr;
  std::uint32_t bytes = 0;
  std::uint64_t compare_or_add = 0;
  std::uint64_t swap = 0;
  std::uint64_t id = 0;
};

/// Opens mlx5_`nic`, which needs a NIC or the model. Throws std::runtime_error.
ibv_context* open_nic(int nic);

/// Throws std::runtime_error if a call fails.
class VerbsPair {
 public:
  static constexpr std::size_t kMemoryBytes = 4 << 20;
  static constexpr std::uint32_t kMostInlineBytes = 220;

  static constexpr std::uint64_t kDcKey = 0x0123'4567'89ab'cdef;
  static constexpr std::uint8_t kServiceLevel = 11;
  static constexpr std::uint8_t kTrafficClass = 106;

  /// `gid_index` matters on RoCE only.
  explicit VerbsPair(int nic = 0, std::uint32_t depth = 16, int gid_index = 3, bool is_dc = false);
  VerbsPair(const VerbsPair&) = delete;
  VerbsPair& operator=(const VerbsPair&) = delete;
  ~VerbsPair();

  /// Zeroed, and registered with all rights. Requests use it on both sides.
  [[nodiscard]] std::uint8_t* memory() { return memory_.data(); }
  [[nodiscard]] std::uint32_t lkey() const { return region_->lkey; }
  [[nodiscard]] std::uint32_t rkey() const { return region_->rkey; }
  [[nodiscard]] std::uint32_t qpn() const { return qps_[0]->qp_num; }
  [[nodiscard]] std::uint32_t target_qpn() const { return qps_[1]->qp_num; }
  [[nodiscard]] std::uint32_t ring_wqebbs() const { return ring_.sq.wqe_cnt; }
  /// The 16-bit index that the next WQE will get.
  [[nodiscard]] std::uint32_t next_index() const;

  /// Posts through libmlx5, and returns the WQE's segments, joined up if they wrap. Padding, and
  /// the unused half of a fetch-add's operands, hold whatever the slot held: zero on the first lap.
  std::vector<std::uint8_t> post(const VerbsRequest& request);

  /// The next completion from ibv_poll_cq, unless `seconds` pass first.
  std::optional<ibv_wc> poll(double seconds = 10);

 private:
  void make_rc(std::uint32_t depth, int gid_index);
  void make_dc(std::uint32_t depth, int gid_index);
  [[nodiscard]] ibv_qp_attr attributes_for(int gid_index) const;
  void post_rc(const VerbsRequest& request);
  void post_dc(const VerbsRequest& request);

  std::vector<std::uint8_t> memory_;
  ibv_context* context_;
  ibv_pd* pd_;
  ibv_mr* region_;
  ibv_cq* cq_;
  ibv_srq* srq_ = nullptr;  // these two only with DC
  ibv_ah* route_ = nullptr;
  ibv_qp* qps_[2] = {};
  mlx5dv_qp ring_ = {};
};

}  // namespace warpshmem::testing
