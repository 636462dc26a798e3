// The collectives that only move data, and the barrier.
#include <numeric>

#include "backend.h"
#include "transfers.h"

namespace warpshmem::pytorch {
namespace {

void require_same_size(const at::Tensor& tensor, const at::Tensor& other) {
  TORCH_CHECK_VALUE(tensor.numel() == other.numel(), "a tensor has ", tensor.numel(),
                    " elements, but its counterpart in the list has ", other.numel());
}

/// The bytes for each of `ranks`. No splits stand for equal ones.
std::vector<std::int64_t> split_bytes(const at::Tensor& tensor, std::vector<std::int64_t> splits,
                                      int ranks) {
  TORCH_CHECK_VALUE(tensor.dim() > 0, "a tensor without dimensions cannot be split");
  const std::int64_t rows = tensor.size(0);
  if (splits.empty()) {
    TORCH_CHECK_VALUE(rows % ranks == 0, "a tensor's ", rows, " rows do not divide among ", ranks,
                      " ranks");
    splits.assign(ranks, rows / ranks);
  }
  const auto fits = [&](std::int64_t split) { return split >= 0 && split <= rows; };
  TORCH_CHECK_VALUE(std::ssize(splits) == ranks && std::ranges::all_of(splits, fits) &&
                        std::reduce(splits.begin(), splits.end()) == rows,
                    "the split sizes ", c10::IntArrayRef(splits), " do not divide ", rows,
                    " rows among ", ranks, " ranks");
  const auto row_bytes = static_cast<std::int64_t>(rows == 0 ? 0 : tensor.nbytes() / rows);
  for (std::int64_t& split : splits) split *= row_bytes;
  return splits;
}

}  // namespace

WorkPtr Backend::barrier(const c10d::BarrierOptions& options) {
  const auto body = [](Place place) {
    call([&] { nvshmemx_barrier_on_stream(place.team, place.stream); });
  };
  return submit({"barrier", c10d::OpType::BARRIER, {}, {}, body}, options);
}

WorkPtr Backend::broadcast(Tensors& tensors, const c10d::BroadcastOptions& options) {
  const at::Tensor& tensor = only(tensors);
  require_contiguous(tensor);
  const auto body = [tensor, root = checked_rank(options.rootRank, "root")](Place place) {
    void* const data = tensor.data_ptr();
    call([&] {
      warpshmem_broadcast_on_stream(place.team, data, data, tensor.nbytes(), WARPSHMEM_UINT8, root,
                                    place.stream);
    });
  };
  return submit({"broadcast", c10d::OpType::BROADCAST, tensors, {}, body}, options);
}

WorkPtr Backend::allgather(std::vector<Tensors>& outputs, Tensors& inputs,
                           const c10d::AllgatherOptions& options) {
  const at::Tensor& input = only(inputs);
  const Tensors& list = only_list(outputs, input);
  require_same_size(input, list[rank_]);
  const auto body = [=, ranks = size_](Place place) {
    const at::Tensor own = input.contiguous();
    if (have_one_size(list)) {
      const at::Tensor all = own.new_empty({ranks, own.numel()});
      allgather_bytes(place, all, own);
      for (int rank = 0; rank < ranks; ++rank) list[rank].copy_(all[rank].view(list[rank].sizes()));
      return;
    }
    Exchange exchange;
    for (int rank = 0; rank < ranks; ++rank) {
      exchange.send(own, rank);
      exchange.receive(list[rank], rank);
    }
    exchange.run(place);
  };
  return submit({"all_gather", c10d::OpType::ALLGATHER, list, inputs, body}, options);
}

WorkPtr Backend::_allgather_base(at::Tensor& output, at::Tensor& input,
                                 const c10d::AllgatherOptions& options) {
  Tensors outputs = {output};
  Tensors inputs = {input};
  return allgather_into_tensor_coalesced(outputs, inputs, options);
}

WorkPtr Backend::allgather_into_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                                 const c10d::AllgatherOptions& options) {
  require_slices(outputs, inputs);
  const auto body = [=](Place place) {
    for (std::size_t i = 0; i < inputs.size(); ++i) allgather_bytes(place, outputs[i], inputs[i]);
  };
  return submit({"all_gather_into_tensor", c10d::OpType::_ALLGATHER_BASE, outputs, inputs, body},
                options);
}

WorkPtr Backend::gather(std::vector<Tensors>& outputs, Tensors& inputs,
                        const c10d::GatherOptions& options) {
  const at::Tensor& input = only(inputs);
  const int root = checked_rank(options.rootRank, "root");
  const Tensors list = root == rank_ ? only_list(outputs, input) : Tensors{};
  if (root == rank_) require_same_size(input, list[rank_]);
  const auto body = [=](Place place) {
    Exchange exchange;
    exchange.send(input, root);
    for (int rank = 0; rank < std::ssize(list); ++rank) exchange.receive(list[rank], rank);
    exchange.run(place);
  };
  return submit({"gather", c10d::OpType::GATHER, list, inputs, body}, options);
}

WorkPtr Backend::gather_into_tensor(at::Tensor& output, at::Tensor& input,
                                    const c10d::GatherOptions& options) {
  const int root = checked_rank(options.rootRank, "root");
  require_contiguous(input);
  if (root == rank_) require_slices(output, input);
  const Tensors results = root == rank_ ? Tensors{output} : Tensors{};
  const auto body = [=](Place place) {
    void* const dest = results.empty() ? nullptr : results.front().data_ptr();
    const void* const source = input.const_data_ptr();
    call([&] {
      warpshmem_gather_on_stream(place.team, dest, source, input.nbytes(), WARPSHMEM_UINT8, root,
                                 place.stream);
    });
  };
  return submit({"gather_into_tensor", c10d::OpType::GATHER, results, {input}, body}, options);
}

WorkPtr Backend::scatter(Tensors& outputs, std::vector<Tensors>& inputs,
                         const c10d::ScatterOptions& options) {
  const at::Tensor& output = only(outputs);
  const int root = checked_rank(options.rootRank, "root");
  const Tensors list = root == rank_ ? only_list(inputs, output) : Tensors{};
  if (root == rank_) require_same_size(output, list[rank_]);
  const auto body = [=](Place place) {
    Exchange exchange;
    for (int rank = 0; rank < std::ssize(list); ++rank) exchange.send(list[rank], rank);
    exchange.receive(output, root);
    exchange.run(place);
  };
  return submit({"scatter", c10d::OpType::SCATTER, outputs, list, body}, options);
}

WorkPtr Backend::alltoall_base(at::Tensor& output, at::Tensor& input,
                               std::vector<std::int64_t>& output_splits,
                               std::vector<std::int64_t>& input_splits,
                               const c10d::AllToAllOptions& options) {
  require_contiguous(output);
  require_contiguous(input);
  const auto received = split_bytes(output, output_splits, size_);
  const auto sent = split_bytes(input, input_splits, size_);
  TORCH_CHECK_VALUE(sent[rank_] == received[rank_], "this rank sends ", sent[rank_],
                    " bytes to itself, but expects ", received[rank_]);
  // A rank whose own splits are equal may leave them out while others give theirs, and all must
  // make the same call. So only the general one will do.
  const auto body = [=](Place place) {
    const at::Tensor source = input.is_alias_of(output) ? input.clone() : input;
    const warpshmem_slices_t to = {received.data(), nullptr, output.nbytes()};
    const warpshmem_slices_t from = {sent.data(), nullptr, source.nbytes()};
    void* const dest = output.data_ptr();
    const void* const data = source.const_data_ptr();
    call([&] {
      warpshmem_alltoallv_on_stream(place.team, dest, &to, data, &from, 1, WARPSHMEM_UINT8,
                                    place.stream);
    });
  };
  return submit({"all_to_all_single", c10d::OpType::ALLTOALL_BASE, {output}, {input}, body},
                options);
}

WorkPtr Backend::alltoall(Tensors& outputs, Tensors& inputs, const c10d::AllToAllOptions& options) {
  TORCH_CHECK_VALUE(!inputs.empty(), "the list of tensors is empty");
  require_list(inputs, inputs.front());
  require_list(outputs, inputs.front());
  require_same_size(inputs[rank_], outputs[rank_]);
  const auto body = [=](Place place) {
    Exchange exchange;
    for (int rank = 0; rank < std::ssize(inputs); ++rank) {
      exchange.send(inputs[rank], rank);
      exchange.receive(outputs[rank], rank);
    }
    exchange.run(place);
  };
  return submit({"all_to_all", c10d::OpType::ALLTOALL, outputs, inputs, body}, options);
}

}  // namespace warpshmem::pytorch
