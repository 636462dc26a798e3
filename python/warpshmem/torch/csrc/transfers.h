// The library's typed calls, on tensors. Data that is only moved goes as bytes, so any dtype does.
#pragma once

#include <torch/csrc/distributed/c10d/Types.hpp>
#include <vector>

#include "lane.h"

namespace warpshmem::pytorch {

/// The constructor refuses a dtype or an operator that cannot be reduced.
class Reduction {
 public:
  Reduction(const c10d::ReduceOp& op, at::ScalarType dtype);

  /// Adds the tensor that it reads, if it has one.
  [[nodiscard]] Tensors with_factor(Tensors tensors) const;

  /// All tensors are dense, and `to` may be `from`.
  void allreduce(Place place, const at::Tensor& to, const at::Tensor& from) const;
  void reduce(Place place, const at::Tensor& to, const at::Tensor& from, int root) const;
  void reduce_scatter(Place place, const at::Tensor& to, const at::Tensor& from) const;

 private:
  /// What this rank contributes: with PREMUL_SUM, a scaled copy.
  [[nodiscard]] at::Tensor term(const at::Tensor& from) const;

  warpshmem_type_t type_;
  warpshmem_op_t op_;
  c10::intrusive_ptr<c10d::NCCLPreMulSumSupplement> factor_;
};

void allgather_bytes(Place place, const at::Tensor& to, const at::Tensor& from);

/// Sends and receives that make progress together. Tensors may have any strides.
class Exchange {
 public:
  void send(const at::Tensor& tensor, int peer);
  void receive(const at::Tensor& tensor, int peer);
  void run(Place place) const;

 private:
  std::vector<warpshmem_message_t> sends_;
  std::vector<warpshmem_message_t> receives_;
  Tensors sent_;
  std::vector<std::pair<at::Tensor, at::Tensor>> copies_;  ///< to, and from
};

/// `tensor` if it is contiguous, and else an empty one of its shape that is.
at::Tensor contiguous_place_for(const at::Tensor& tensor);

}  // namespace warpshmem::pytorch
