// Two connected RC QPs of plain verbs: the reference for what libmlx5 writes and reads.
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

  /// `gid_index` matters on RoCE only.
  explicit VerbsPair(int nic = 0, std::uint32_t depth = 16, int gid_index = 3);
  VerbsPair(const VerbsPair&) = delete;
  VerbsPair& operator=(const VerbsPair&) = delete;
  ~VerbsPair();

  /// Zeroed, and registered with all rights. Requests use it on both sides.
  [[nodiscard]] std::uint8_t* memory() { return memory_.data(); }
  [[nodiscard]] std::uint32_t lkey() const { return region_->lkey; }
  [[nodiscard]] std::uint32_t rkey() const { return region_->rkey; }
  [[nodiscard]] std::uint32_t qpn() const { return qps_[0]->qp_num; }
  [[nodiscard]] std::uint32_t ring_wqebbs() const { return ring_.sq.wqe_cnt; }
  /// The 16-bit index that the next WQE will get.
  [[nodiscard]] std::uint32_t next_index() const;

  /// Posts with ibv_post_send, and returns the WQE's segments, joined up if they wrap. Padding, and
  /// the unused half of a fetch-add's operands, hold whatever the slot held: zero on the first lap.
  std::vector<std::uint8_t> post(const VerbsRequest& request);

  /// The next completion from ibv_poll_cq, unless `seconds` pass first.
  std::optional<ibv_wc> poll(double seconds = 10);

 private:
  void connect(ibv_qp* qp, const ibv_qp* peer, int gid_index);

  std::vector<std::uint8_t> memory_;
  ibv_context* context_;
  ibv_pd* pd_;
  ibv_mr* region_;
  ibv_cq* cq_;
  ibv_qp* qps_[2] = {};
  mlx5dv_qp ring_ = {};
};

}  // namespace warpshmem::testing
