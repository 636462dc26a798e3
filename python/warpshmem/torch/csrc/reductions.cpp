// The collectives that reduce.
#include <ATen/ops/cat.h>

#include "backend.h"
#include "transfers.h"

namespace warpshmem::pytorch {
namespace {

/// One for each tensor, since their dtypes may differ.
std::vector<Reduction> reductions_for(const Tensors& tensors, const c10d::ReduceOp& op) {
  TORCH_CHECK_VALUE(!tensors.empty(), "the list of tensors is empty");
  std::vector<Reduction> reductions;
  reductions.reserve(tensors.size());
  for (const at::Tensor& tensor : tensors) reductions.emplace_back(op, tensor.scalar_type());
  return reductions;
}

}  // namespace

WorkPtr Backend::allreduce(Tensors& tensors, const c10d::AllreduceOptions& options) {
  const at::Tensor& tensor = only(tensors);
  require_contiguous(tensor);
  const Reduction reduction(options.reduceOp, tensor.scalar_type());
  return submit({"all_reduce", c10d::OpType::ALLREDUCE, tensors, reduction.with_factor({}),
                 [=](Place place) { reduction.allreduce(place, tensor, tensor); }},
                options);
}

WorkPtr Backend::allreduce_coalesced(Tensors& tensors,
                                     const c10d::AllreduceCoalescedOptions& options) {
  for (const at::Tensor& tensor : tensors) require_contiguous(tensor);
  const std::vector<Reduction> reductions = reductions_for(tensors, options.reduceOp);
  const auto body = [=](Place place) {
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      reductions[i].allreduce(place, tensors[i], tensors[i]);
    }
  };
  return submit({"all_reduce_coalesced", c10d::OpType::ALLREDUCE_COALESCED, tensors,
                 reductions.front().with_factor({}), body},
                options);
}

WorkPtr Backend::reduce(Tensors& tensors, const c10d::ReduceOptions& options) {
  const at::Tensor& tensor = only(tensors);
  require_contiguous(tensor);
  const int root = checked_rank(options.rootRank, "root");
  const Reduction reduction(options.reduceOp, tensor.scalar_type());
  return submit({"reduce", c10d::OpType::REDUCE, tensors, reduction.with_factor({}),
                 [=](Place place) { reduction.reduce(place, tensor, tensor, root); }},
                options);
}

WorkPtr Backend::reduce_scatter(Tensors& outputs, std::vector<Tensors>& inputs,
                                const c10d::ReduceScatterOptions& options) {
  const at::Tensor& output = only(outputs);
  const Tensors& list = only_list(inputs, output);
  TORCH_CHECK_VALUE(list[rank_].numel() == output.numel(), "the output has ", output.numel(),
                    " elements, but this rank's input has ", list[rank_].numel());
  const Reduction reduction(options.reduceOp, output.scalar_type());
  const auto body = [=, own = rank_](Place place) {
    const at::Tensor dense = contiguous_place_for(output);
    Tensors terms;
    for (const at::Tensor& input : list) terms.push_back(input.contiguous().view(-1));
    if (have_one_size(list)) {
      reduction.reduce_scatter(place, dense, at::cat(terms));
    } else {
      for (int root = 0; root < std::ssize(terms); ++root) {
        reduction.reduce(place, root == own ? dense : terms[root], terms[root], root);
      }
    }
    if (!dense.is_same(output)) output.copy_(dense);
  };
  return submit(
      {"reduce_scatter", c10d::OpType::REDUCE_SCATTER, outputs, reduction.with_factor(list), body},
      options);
}

WorkPtr Backend::_reduce_scatter_base(at::Tensor& output, at::Tensor& input,
                                      const c10d::ReduceScatterOptions& options) {
  Tensors outputs = {output};
  Tensors inputs = {input};
  return reduce_scatter_tensor_coalesced(outputs, inputs, options);
}

WorkPtr Backend::reduce_scatter_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                                 const c10d::ReduceScatterOptions& options) {
  require_slices(inputs, outputs);
  const std::vector<Reduction> reductions = reductions_for(inputs, options.reduceOp);
  const auto body = [=](Place place) {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      reductions[i].reduce_scatter(place, outputs[i], inputs[i]);
    }
  };
  return submit({"reduce_scatter_tensor", c10d::OpType::_REDUCE_SCATTER_BASE, outputs,
                 reductions.front().with_factor(inputs), body},
                options);
}

}  // namespace warpshmem::pytorch
